"""The command line of dnsmasq, which does DHCP and TFTP."""

from collections.abc import Iterator

from falsework_control.boot.configuration import BIOS_IPXE, SCRIPTS, UEFI_IPXE, Configuration
from falsework_control.boot.subnets import Mode

LEASE_TIME = "12h"
MOST_LEASES = 100_000
# Client architectures: RFC 4578, section 2.1. Firmware for x86-64 sends either number.
BIOS, UEFI = (0,), (7, 9)


def arguments(configuration: Configuration) -> list[str]:
    options = (*_basics(configuration), *_ranges(configuration), *_boot_files(configuration))
    return [f"--{option}" for option in options]


def standard_input(configuration: Configuration) -> bytes:
    """Only in a file can a path be quoted, and dnsmasq would split this one at a comma."""
    quoted = bytes(configuration.tftp_root).replace(b"\\", b"\\\\").replace(b'"', b'\\"')
    return b'tftp-root="%s"\n' % quoted


def _basics(configuration: Configuration) -> Iterator[str]:
    yield from ("conf-file=-", "keep-in-foreground", "pid-file=", "log-facility=-")
    yield from ("user=", "group=", "port=0", "bind-interfaces", "except-interface=lo")
    yield from (f"interface={name}" for name in configuration.interfaces)
    yield "enable-tftp"
    yield from (f"dhcp-hostsfile={configuration.hosts_file}", "dhcp-ignore=tag:!known")
    yield from (f"dhcp-leasefile={configuration.leases_file}", f"dhcp-lease-max={MOST_LEASES}")
    # Firmware, iPXE and Linux each have a client id of their own, and should share one lease.
    yield "dhcp-ignore-clid"
    # Probing an address before offering it would hold every boot up for three seconds.
    yield "no-ping"


def _ranges(configuration: Configuration) -> Iterator[str]:
    for number, subnet in enumerate(configuration.subnets):
        network, tag = subnet.network, f"subnet{number}"
        if subnet.span:
            first, last = subnet.span
            yield f"dhcp-range=set:{tag},{first},{last},{network.netmask},{LEASE_TIME}"
            # Given no value, dnsmasq sends no router. Given no option, it would name itself.
            router = f",{subnet.router}" if subnet.router else ""
            yield f"dhcp-option=tag:{tag},option:router{router}"
            # Tells iPXE not to wait for a proxy's offer.
            yield f"dhcp-option=tag:{tag},tag:ipxe,encap:175,176,1b"
        elif subnet.mode is Mode.PROXY:
            yield f"dhcp-range=set:proxied,{network.network_address},proxy,{network.netmask}"


def _boot_files(configuration: Configuration) -> Iterator[str]:
    """Firmware gets iPXE, and iPXE gets its node's script. HTTP boot has its URL from the BMC."""
    script = f"{configuration.url}/{SCRIPTS}/${{netX/mac:hexhyp}}"
    yield "dhcp-userclass=set:ipxe,iPXE"
    yield "dhcp-vendorclass=set:pxe,PXEClient"
    yield f"dhcp-boot=tag:ipxe,{script}"
    proxying = any(subnet.mode is Mode.PROXY for subnet in configuration.subnets)
    for architectures, file in ((BIOS, BIOS_IPXE), (UEFI, UEFI_IPXE)):
        for number in architectures:
            yield f"dhcp-match=set:arch{number},option:client-arch,{number}"
            yield f"dhcp-boot=tag:!ipxe,tag:pxe,tag:arch{number},{file},,{configuration.address}"
            if proxying:
                yield f"pxe-service=tag:proxied,tag:!ipxe,{number},Falsework,{file}"
