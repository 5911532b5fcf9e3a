"""The health gate: what a restarted instance must do before the rollout trusts it."""

import asyncio
import os
from collections.abc import Collection, Mapping
from ipaddress import ip_address
from typing import Literal, Self
from uuid import UUID

import httpx
from django.conf import settings
from pydantic import Field, model_validator

from falsework_control.accounts import egress
from falsework_control.frame.schemas import In
from falsework_control.networks import attachments

PROBE_SECONDS = 3
PROBES_AT_ONCE = 100
_USUAL_PORTS = {"tcp": 22, "http": 80}


class HealthGate(In):
    kind: Literal["tcp", "http", "call", "none"] = Field(
        "tcp",
        description="`tcp`: a port accepts. `http`: a GET answers 2xx. `call`: the OS calls the "
        "ready URL on its config drive. `none`: the OS was started, even if it then crashed.",
    )
    port: int | None = Field(None, ge=1, le=65535, description="By default 22, or 80 for `http`.")
    path: str | None = Field(None, max_length=1000, pattern=r"^/[!-~]*$")
    timeout_seconds: int = Field(900, ge=1, le=86400, description="From the start of the OS.")
    stable_seconds: int = Field(0, ge=0, le=86400, description="How long it must go on passing.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.path and self.kind != "http":
            raise ValueError("Only an http gate has a path")
        if self.port and not self.probes:
            raise ValueError("Only a tcp or http gate has a port")
        self.port = self.port or _USUAL_PORTS.get(self.kind)
        self.path = (self.path or "/") if self.kind == "http" else None
        return self

    @property
    def probes(self) -> bool:
        return self.kind in _USUAL_PORTS


def addresses(instance_ids: Collection[UUID]) -> tuple[dict[UUID, str], dict[UUID, str]]:
    """Each instance's first address; and, for those that cannot be probed, why not."""
    usable: dict[UUID, str] = {}
    refusals = dict.fromkeys(instance_ids, "it has no address")
    columns = ("attachment__instance_id", "address", "subnet__network__project")
    firsts = {
        row[0]: row for row in reversed(attachments.held_by(instance_ids).values_list(*columns))
    }
    for instance_id, address, owner in firsts.values():
        # A tenant chooses the range of their own network, and could choose the operator's.
        listed = settings.ALLOWED_PRIVATE_TARGETS
        if owner is None or egress.is_allowed(address, ip_address(address), listed):
            usable[instance_id] = address
            del refusals[instance_id]
        else:
            refusals[instance_id] = (
                f"{address} is on the project's own network, "
                "and is not in FALSEWORK_ALLOWED_PRIVATE_TARGETS"
            )
    return usable, refusals


def probe(gate: HealthGate, instance_ids: Collection[UUID]) -> dict[UUID, str | None]:
    """For each instance, why it did not pass; or None."""
    usable, refusals = addresses(instance_ids)
    unprobed = {each: f"It cannot be probed: {reason}." for each, reason in refusals.items()}
    return {**unprobed, **asyncio.run(_probe_all(gate, usable))}


async def _probe_all(gate: HealthGate, hosts: Mapping[UUID, str]) -> dict[UUID, str | None]:
    turn = asyncio.Semaphore(PROBES_AT_ONCE)

    async def one(host: str) -> str | None:
        where = f"Port {gate.port} of {host}"
        try:
            # The limit is on the whole probe, so a guest gains nothing by answering slowly.
            async with turn, asyncio.timeout(PROBE_SECONDS):
                return await (_get if gate.kind == "http" else _connect)(gate, host)
        except TimeoutError:
            return f"{where} did not answer."
        except OSError as error:
            return f"{where}: {os.strerror(error.errno or 0).lower()}."
        except httpx.ConnectError:
            return f"{where} took no connection."
        except httpx.HTTPError:
            return f"{where} did not answer in HTTP."

    return dict(zip(hosts, await asyncio.gather(*map(one, hosts.values())), strict=True))


async def _connect(gate: HealthGate, host: str) -> None:
    _, writer = await asyncio.open_connection(host, gate.port)
    writer.transport.abort()


async def _get(gate: HealthGate, host: str) -> str | None:
    """Follows no redirect, and reads no body."""
    target = (gate.path or "").partition("#")[0].encode()
    url = httpx.URL(scheme="http", host=host, port=gate.port, raw_path=target)
    # `verify` spares the loading of CAs that plain HTTP has no use for.
    async with (
        httpx.AsyncClient(trust_env=False, verify=False, timeout=None) as client,
        client.stream("GET", url) as response,
    ):
        return None if response.is_success else f"GET {url} answered {response.status_code}."
