"""The FALSEWORK_* variables of falsework-boot."""

import re
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

from falsework_control.boot import subnets
from falsework_control.boot.subnets import Mode, Subnet
from falsework_control.frame import environment as env

VMM_FILE = "falsework-vmm.efi"
UEFI_IPXE = "snponly.efi"
BIOS_IPXE = "undionly.kpxe"
SCRIPTS = "pxelinux.cfg"
"""Ironic's name for the folder that holds an iPXE script for each MAC."""


@dataclass(frozen=True)
class Configuration:
    folder: Path
    interfaces: list[str]
    subnets: list[Subnet]
    address: IPv4Address
    port: int
    listen: str
    vmm_file: Path
    ipxe_folder: Path
    api_url: str
    token: str = field(repr=False)

    @classmethod
    def read(cls) -> Self:
        try:
            url = urlsplit(_required("BOOT_URL"))
            address, port = IPv4Address(url.hostname), url.port or 80
            if url.scheme != "http" or url.path.strip("/"):
                raise ValueError
        except ValueError:
            raise ImproperlyConfigured(
                "FALSEWORK_BOOT_URL must be http:// and an IPv4 address, like http://10.0.0.1:8080."
            ) from None
        try:
            served = subnets.parse(_required("BOOT_DHCP"))
        except ValueError as error:
            raise ImproperlyConfigured(f"FALSEWORK_BOOT_DHCP: {error}.") from None
        for subnet in served:
            _check_subnet(subnet, address)
        interfaces = env.items("BOOT_INTERFACE")
        if not (interfaces and all(re.fullmatch(r"[\w.@-]{1,15}", name) for name in interfaces)):
            raise ImproperlyConfigured("FALSEWORK_BOOT_INTERFACE must name network interfaces.")
        return cls(
            folder=Path(_required("BOOT_DIR")).absolute(),
            interfaces=interfaces,
            subnets=served,
            address=address,
            port=port,
            listen=env.text("BOOT_LISTEN_ADDRESS", str(address)),
            vmm_file=Path(_required("VMM_FILE")),
            ipxe_folder=Path(env.text("BOOT_IPXE_DIR", "/usr/lib/ipxe")),
            api_url=_required("URL").rstrip("/"),
            token=_required("AGENT_TOKEN"),
        )

    @property
    def url(self) -> str:
        return f"http://{self.address}:{self.port}"

    @property
    def http_root(self) -> Path:
        """Ironic writes here too."""
        return self.folder / "http"

    @property
    def tftp_root(self) -> Path:
        return self.folder / "tftp"

    @property
    def hosts_file(self) -> Path:
        return self.folder / "hosts"

    @property
    def leases_file(self) -> Path:
        return self.folder / "leases"

    @property
    def owns_link(self) -> bool:
        """No other server configures the hosts of the network that we are on."""
        return any(one.mode is Mode.RANGE and self.address in one.network for one in self.subnets)


def _required(name: str) -> str:
    if not (value := env.text(name)):
        raise ImproperlyConfigured(f"Set FALSEWORK_{name}; see docs/configuration.md.")
    return value


def _check_subnet(subnet: Subnet, own: IPv4Address) -> None:
    if subnet.span and subnet.span[0] <= own <= subnet.span[1]:
        raise ImproperlyConfigured(f"FALSEWORK_BOOT_DHCP: a range holds our own address, {own}.")
    if subnet.span and own not in subnet.network and not subnet.router:
        raise ImproperlyConfigured(
            f"FALSEWORK_BOOT_DHCP: nodes in {subnet.network} need router=ADDRESS to reach {own}."
        )
