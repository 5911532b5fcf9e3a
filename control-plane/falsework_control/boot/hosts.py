"""Which nodes DHCP answers, and which of them has an address."""

import re
from contextlib import suppress
from ipaddress import IPv4Address
from pathlib import Path

import httpx

from falsework_control.boot.configuration import Configuration
from falsework_control.boot.subnets import Mode

VERSION = 1
NEIGHBOURS = Path("/proc/net/arp")
_MAC = re.compile(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}")


def control_plane(configuration: Configuration) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        base_url=f"{configuration.api_url}/agent/v1/",
        headers={"Authorization": f"Bearer {configuration.token}", "Accept-Encoding": "identity"},
        timeout=httpx.Timeout(60, connect=2),
        trust_env=False,
    )


class HostList:
    """The control plane's list, kept in a file so that it outlasts an outage and a restart."""

    def __init__(self, configuration: Configuration) -> None:
        self._file = configuration.hosts_file
        self._file.touch()
        self._etag = ""
        self._api = control_plane(configuration)

    async def refresh(self) -> bool:
        """Whether the file changed. Raises httpx.HTTPError or ValueError, and then keeps it."""
        response = await self._api.get("boot-hosts", headers={"If-None-Match": self._etag})
        if response.status_code == httpx.codes.NOT_MODIFIED:
            return False
        match response.raise_for_status().json():
            case {"version": version, "macs": list(macs)} if version == VERSION:
                lines = [f"{mac}\n" for mac in macs if _MAC.fullmatch(str(mac))]
            case _:
                raise ValueError(f"the answer is not a version {VERSION} list of hosts")
        partial = self._file.with_suffix(".partial")
        partial.write_text("".join(lines))
        partial.replace(self._file)
        self._etag = response.headers.get("ETag", "")
        return True


def may_be(configuration: Configuration, address: IPv4Address, mac: str) -> bool:
    """Whether a client at this address can be the node with this MAC."""
    for row in _rows(NEIGHBOURS):
        if row[0] == str(address) and row[2] != "0x0":
            return row[3] == mac
    subnet = next((one for one in configuration.subnets if address in one.network), None)
    if subnet and subnet.mode is Mode.RANGE:
        return [mac, str(address)] in (row[1:3] for row in _rows(configuration.leases_file))
    # Behind a router, with another server's lease, there is nothing more to go by.
    return subnet is not None


def leased(configuration: Configuration) -> list[str]:
    return [mac for row in _rows(configuration.leases_file) for mac in row[1:2]]


def _rows(table: Path) -> list[list[str]]:
    with suppress(FileNotFoundError):
        return [line.split() for line in table.read_text(errors="replace").splitlines()]
    return []
