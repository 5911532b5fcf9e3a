"""What falsework-boot sees of its host and its link, for `falsework doctor`."""

import asyncio
import shutil
import socket
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Literal

import httpx
from pydantic import AwareDatetime, BaseModel

from falsework_control.boot import hosts
from falsework_control.boot.configuration import Configuration

INTERFACES = Path("/sys/class/net")
EVERY_SECONDS = 10


class Link(BaseModel):
    name: str
    is_up: bool
    mtu: int


class BootReport(BaseModel):
    version: Literal[1] = 1
    host: str
    url: str
    release: str
    sent_at: AwareDatetime
    free_bytes: int
    links: list[Link]
    addresses: int | None
    """How many it can give out, if it is the DHCP server of all its subnets."""
    leased: list[str]
    """The MACs that hold one."""


async def keep_sending(configuration: Configuration) -> None:
    api = hosts.control_plane(configuration)
    while True:
        with suppress(httpx.HTTPError, OSError):
            await api.post("boot-reports", json=gather(configuration).model_dump(mode="json"))
        await asyncio.sleep(EVERY_SECONDS)


def gather(configuration: Configuration) -> BootReport:
    spans = [subnet.span for subnet in configuration.subnets]
    sizes = [int(span[1]) - int(span[0]) + 1 for span in spans if span]
    return BootReport(
        host=socket.gethostname(),
        url=configuration.url,
        release=version("falsework-control"),
        sent_at=datetime.now(UTC),
        free_bytes=shutil.disk_usage(configuration.folder).free,
        links=[_link(name) for name in configuration.interfaces],
        addresses=sum(sizes) if all(spans) else None,
        leased=hosts.leased(configuration),
    )


def _link(name: str) -> Link:
    try:
        carrier, mtu = (int((INTERFACES / name / file).read_text()) for file in ("carrier", "mtu"))
    except OSError:  # One that is set down cannot tell its carrier.
        carrier = mtu = 0
    return Link(name=name, is_up=bool(carrier), mtu=mtu)
