"""The lab's two switches. Everything here runs inside the lab's own network namespace."""

import re
from pathlib import Path

from falsework_lab import programs
from falsework_lab.errors import LabError
from falsework_lab.node.hardware import Node

PROVISIONING = "provisioning"
PROVISIONING_ADDRESS = "10.70.0.1"
PROVISIONING_DHCP = "10.70.0.0/24 range=10.70.0.10-10.70.0.250"
TENANT = "tenant"
TENANT_ADDRESS = "10.71.0.1"
TENANT_SUBNET = "10.71.0.0/24"
MTU = 9000

UNITS = {"kbit": 10**3, "mbit": 10**6, "gbit": 10**9}


def parse_rate(text: str) -> int | None:
    """Bits per second from `100mbit`, or None from `unlimited`."""
    if text == "unlimited":
        return None
    match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([kmg]bit)(?:/s)?", text.lower())
    if not match or (rate := round(float(match[1]) * UNITS[match[2]])) < UNITS["kbit"]:
        raise LabError(f"{text!r} is not a rate. Write 500kbit, 100mbit, 1gbit or unlimited.")
    return rate


def create() -> None:
    # With detection of duplicates on, a new link-local address is unusable for a second or two.
    accept_dad = Path("/proc/sys/net/ipv6/conf/default/accept_dad")
    if accept_dad.exists():
        accept_dad.write_text("0")
    commands = ["link set lo up"]
    for number, (bridge, address) in enumerate(
        ((PROVISIONING, PROVISIONING_ADDRESS), (TENANT, TENANT_ADDRESS))
    ):
        commands += [
            # Without an address of its own, a bridge takes that of its lowest port.
            f"link add {bridge} address 52:54:00:fa:00:{number:02x} mtu {MTU} type bridge"
            " forward_delay 0 mcast_snooping 0",
            # A port that is always up, so that the bridge has a carrier while all nodes are off.
            f"link add keep{number} mtu {MTU} master {bridge} up type veth"
            f" peer name kept{number} mtu {MTU}",
            f"link set kept{number} addrgenmode none arp off",
            f"link set kept{number} up",
            f"address add {address}/24 dev {bridge}",
            f"link set {bridge} up",
        ]
    _ip(commands)


def plug(node: Node) -> None:
    commands = []
    for nic in range(node.hardware.nics):
        tap, bridge = node.tap(nic), TENANT if nic else PROVISIONING
        commands += [f"tuntap add {tap} mode tap", f"link set {tap} mtu {MTU} master {bridge} up"]
    _ip(commands)


def plug_host(name: str) -> None:
    """A VM host's own bridge, with its agent's tap and a cable to the tenants' switch."""
    _ip(
        [
            f"link add {name}-br mtu {MTU} up type bridge forward_delay 0 mcast_snooping 0",
            f"tuntap add {name} mode tap user 0",
            f"link set {name} mtu {MTU} master {name}-br up",
            f"link add {name}-nic mtu {MTU} master {name}-br up type veth"
            f" peer name {name}-port mtu {MTU}",
            f"link set {name}-port master {TENANT} up",
        ]
    )


def limit(device: str, bits_per_second: int | None) -> None:
    """Sets the speed at which a device sends."""
    if bits_per_second is None:
        queue = "pfifo limit 1000"
    else:
        burst = max(2 * MTU, bits_per_second // 8 // 100)
        queue = f"tbf rate {bits_per_second}bit burst {burst} limit {max(1 << 20, 10 * burst)}"
    programs.run("tc", "qdisc", "replace", "dev", device, "root", *queue.split())


def lose(percent: float) -> None:
    """Drops that share of the frames between the provisioning network's servers and its nodes."""
    rules = "add table bridge loss\ndelete table bridge loss\n"
    if percent:
        chance = f"numgen random mod 10000 <= {max(round(percent * 100) - 1, 0)}"
        rules += "add table bridge loss\n"
        for hook, port in (("input", "iifname"), ("output", "oifname")):
            rules += f"add chain bridge loss {hook} {{ type filter hook {hook} priority 0; }}\n"
            rules += f'add rule bridge loss {hook} {port} "boot*" {chance} drop\n'
    programs.run("nft", "-f", "-", stdin=rules)


def _ip(commands: list[str]) -> None:
    programs.run("ip", "-batch", "-", stdin="\n".join(commands) + "\n")
