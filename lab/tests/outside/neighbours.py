"""Other machines of the site: a DHCP server, a router, a switch and a second AoE server."""

import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from falsework_lab import network, supervisor
from outside import processes

ADDRESS = "10.70.0.2"
SITE_RANGE = "10.70.0.251,10.70.0.254"
FAR_BRIDGE, FAR_SUBNET, FAR_ROUTER = "far", "10.72.0.0/24", "10.72.0.1"
DNSMASQ = "dnsmasq --conf-file=/dev/null --no-daemon --port=0 --leasefile-ro --no-ping"


@contextmanager
def site_dhcp_server(lab, *options):
    """Gives out addresses on the provisioning network. Of booting it knows only what it is told."""
    links = {network.PROVISIONING: ADDRESS}
    with _machine(lab, links, f"exec {DNSMASQ} --dhcp-range={SITE_RANGE} {shlex.join(options)}"):
        yield


@contextmanager
def far_network(lab, *nodes):
    """Moves the nodes behind a router. AoE is not routed, so they get a server of their own."""
    _ip(lab, f"link add {FAR_BRIDGE} mtu {network.MTU} up type bridge forward_delay 0")
    _ip(lab, f"route add {FAR_SUBNET} via {ADDRESS}")
    for node in nodes:
        _ip(lab, f"link set {node.tap(0)} master {FAR_BRIDGE}")
    links = {network.PROVISIONING: ADDRESS, FAR_BRIDGE: FAR_ROUTER}
    relay = f"{DNSMASQ} --dhcp-relay={FAR_ROUTER},{network.PROVISIONING_ADDRESS}"
    aoe = ("falsework-aoe", "agent", "--interface", FAR_BRIDGE, "--key", lab.plan.state("aoe.key"))
    with (
        _machine(lab, links, f"echo 1 >/proc/sys/net/ipv4/ip_forward; exec {relay}"),
        _running(lab, "far-aoe", *aoe),
    ):
        yield


@contextmanager
def trunk(lab, node):
    """The provisioning network reaches the node only as the VLAN in its firmware's settings."""
    port, uplink = node.tap(0), f"trunk{node.number}"
    _add_cable(lab, uplink)
    _ip(lab, f"link set {port} nomaster")
    script = Path(__file__).with_name("trunk.py")
    with _running(lab, "trunk", sys.executable, script, port, uplink, str(node.hardware.vlan)):
        yield


@contextmanager
def second_aoe_server(lab):
    """It has the first one's key, and an address of its own."""
    _add_cable(lab, "second")
    aoe = ("falsework-aoe", "agent", "--interface", "second", "--key", lab.plan.state("aoe.key"))
    with _running(lab, "second-aoe", *aoe):
        yield


def _add_cable(lab, name):
    """Makes an interface that is plugged into the provisioning network."""
    mtu = f"mtu {network.MTU}"
    _ip(lab, f"link add {name} {mtu} up type veth peer name {name}-far {mtu}")
    _ip(lab, f"link set {name}-far master {network.PROVISIONING} up")


@contextmanager
def _machine(lab, links, script):
    """Runs a script in a network namespace that has an address on each of some bridges."""
    home = supervisor.first_process(lab.plan)
    setup = "".join(
        f"ip link add eth{n} type veth peer name neighbour{n} netns {home};"
        f"ip address add {address}/24 dev eth{n}; ip link set eth{n} up;"
        for n, address in enumerate(links.values())
    )
    command = ("unshare", "--net", "sh", "-ec", f"{setup} echo; {script}")
    with _running(lab, "neighbour", *command) as process:
        assert process.stdout.readline(), lab.plan.log_tail("neighbour")
        for n, bridge in enumerate(links):
            _ip(lab, f"link set neighbour{n} master {bridge} up")
        yield


@contextmanager
def _running(lab, name, *command):
    options = {"env": lab.centre.environment(), "stdout": subprocess.PIPE}
    with (
        lab.plan.log(name).open("a") as log,
        processes.running(lab.inside(*command), stderr=log, **options) as process,
    ):
        yield process


def _ip(lab, command):
    lab.run("ip", *command.split())
