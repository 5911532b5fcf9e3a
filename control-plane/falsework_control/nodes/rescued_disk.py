"""Reads a node's root disk from its rescue system. `ramdisk/` has the other end, `serve-disks`.

A tenant may be root in that system, so no answer is trusted to be short, quick or well formed.
"""

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx
from django.utils.crypto import salted_hmac
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from falsework_control.nodes import hardware
from falsework_control.nodes.documents import Disk
from falsework_control.nodes.ironic import gateway
from falsework_control.nodes.models import Node

PORT = 9998
REQUEST_SECONDS = 60
_MAX_LISTING_BYTES = 64 << 10
_REFUSALS: dict[int, str] = {
    httpx.codes.UNAUTHORIZED: "The rescue system does not know this control plane's key.",
    httpx.codes.CONFLICT: "The disk is in use in the rescue system. Unmount it, and capture again.",
    httpx.codes.INTERNAL_SERVER_ERROR: "The disk failed a read.",
}


class SilentError(Exception):
    """The rescue system gave no answer. It may yet."""


class UnreadableError(Exception):
    """Further tries would not help. The message is fit for a tenant to read."""


class _Listed(BaseModel):
    name: str = Field(pattern=r"^[a-z0-9]{1,32}$")
    serial: str
    wwn: str
    size_bytes: int = Field(ge=1, le=1 << 50)
    sector_size: int


_LISTING = TypeAdapter(list[_Listed])


@dataclass
class RescuedDisk:
    url: str
    token: str
    size_bytes: int
    sector_size: int
    mark: str = ""
    """Stands for the disk's content as the first read found it. Every later read must agree."""

    def read(self, offset: int, length: int) -> bytes:
        data, mark = _get(f"{self.url}?offset={offset}&length={length}", self.token, length)
        self.mark = self.mark or mark
        if mark != self.mark:
            raise UnreadableError("The disk was written, or the node restarted, as it was read.")
        if data is not None and len(data) != length:
            raise UnreadableError("The rescue system sent less of the disk than was asked for.")
        return bytes(length) if data is None else data


def kernel_arguments(node: Node, password: str) -> str:
    """Has the rescue system stay on the provisioning network, and serve its disks there."""
    digest = hashlib.sha256(_token(node, password).encode()).hexdigest()
    return f"falsework_mac={node.mac} falsework_reader={digest}"


def find(node: Node, password: str) -> RescuedDisk:
    """The root disk of a node that was rescued with this password."""
    url, token = f"http://{_address(node)}:{PORT}/v1/disks", _token(node, password)
    try:
        listed = _LISTING.validate_json(_get(url, token, _MAX_LISTING_BYTES)[0] or b"")
    except ValidationError:
        raise UnreadableError("The rescue system's list of disks is malformed.") from None
    disk = _root(node, listed)
    return RescuedDisk(f"{url}/{disk.path}", token, disk.size_bytes, disk.sector_size)


def _token(node: Node, password: str) -> str:
    return salted_hmac(
        "falsework reader v1", f"{node.id} {password}", None, algorithm="sha256"
    ).hexdigest()


def _address(node: Node) -> str:
    """Where Ironic last heard from its agent, whose lease the rescue system keeps."""
    with suppress(gateway.Unavailable, gateway.Busy, gateway.Refused):
        view = gateway.view(node.id)
        if view and (host := urlsplit(view.driver_internal_info.get("agent_url", "")).hostname):
            return str(host)
    raise SilentError


def _root(node: Node, listed: list[_Listed]) -> Disk:
    disks = [
        Disk.model_construct(path=row.name, **row.model_dump(exclude={"name"})) for row in listed
    ]
    hint = node.root_disk_hint
    try:
        if node.inventory:
            known = hardware.root_disk(node)
            hint = {"size_bytes": known.size_bytes}
            # Linux may spell a serial number otherwise, so it is used only to tell disks apart.
            if len(node.inventory["disks"]) > 1 and known.serial:
                hint["serial"] = known.serial
        return hardware.choose_root_disk(disks, hint)
    except hardware.RootDiskError:
        raise UnreadableError("The rescue system cannot tell which disk holds the OS.") from None


def _get(url: str, token: str, most_bytes: int) -> tuple[bytes | None, str]:
    """The body, or None for zeros; and the ETag."""
    body, deadline = bytearray(), time.monotonic() + REQUEST_SECONDS
    options = {"Authorization": f"Bearer {token}"}
    timeout = httpx.Timeout(REQUEST_SECONDS, connect=3)
    try:
        # Plain HTTP needs no certificates, and loading them would cost more than the request.
        with httpx.stream(
            "GET", url, headers=options, timeout=timeout, trust_env=False, verify=False
        ) as response:
            if not response.is_success:
                unknown = f"The rescue system answered {response.status_code}."
                raise UnreadableError(_REFUSALS.get(response.status_code, unknown))
            for block in response.iter_raw():
                body += block
                if len(body) > most_bytes or time.monotonic() > deadline:
                    raise UnreadableError("The rescue system's answer is too long, or too slow.")
    except httpx.TransportError as error:
        raise SilentError from error
    is_zeros = response.status_code == httpx.codes.NO_CONTENT
    return None if is_zeros else bytes(body), response.headers.get("ETag", "")
