"""Networks as a guest's cloud-init sets them up, and as a switch sees them."""

import json
import sys

import pytest
from outside import ask_arp
from outside.server import DEADLINE
from outside.site import HELD, small

from falsework_lab import network, ssh
from falsework_lab.node.hardware import Hardware
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

VLAN = 20
STORAGE = f"""storage --vlan {VLAN} --mtu 4000
    --subnet 198.51.100.0/24 --route 203.0.113.0/24=198.51.100.1 --dns 198.51.100.53
    --subnet 2001:db8::/64 --gateway 2001:db8::1 --search storage.example"""

# The lab's switches are bridges, and a port that is on neither is cut off.
HOOK = f"""#!{sys.executable}
import json, subprocess, sys

for port in json.load(sys.stdin)["ports"]:
    bridge = "{network.PROVISIONING}" if port["provisioning"] else "{network.TENANT}"
    change = ["master", bridge] if port["provisioning"] or port["networks"] else ["nomaster"]
    subprocess.run(["ip", "link", "set", port["switch_port"], *change], check=True)
"""


def test_debian_comes_up_on_a_bond_with_a_vlan_and_survives_a_lost_link(site):
    lab, node = site.lab, site.add_node(Hardware(nics=3))
    bond = ("--bond", "uplink", "--bond-mode", "active-backup")
    lab.falsework("port", "set", node.name, node.mac(1), node.mac(2), *bond)
    lab.falsework("network", "create", *STORAGE.split())
    lab.falsework("address", "create", "kept", "--network", "storage", "--ip", "198.51.100.77")
    options = ("--network", "default", "--address", "kept", "--ssh-key", f"{ssh.key_file(lab)}.pub")
    server = site.deploy(node, *HELD, *options, image="debian")
    given = [each["address"] for each in server.wait_until("running")["addresses"]]
    ssh.wait(lab, server.name)

    def ip(command):
        return json.loads(server.sh(f"ip --json {command}"))

    links = {link["ifname"]: link for link in ip("address show")}
    configured = [
        (name, each["local"])
        for name in ("bond0", f"bond0.{VLAN}")
        for each in links[name]["addr_info"]
        if each["scope"] == "global"
    ]
    assert given[1:] == ["198.51.100.77", "2001:db8::2"]
    assert configured == [("bond0", given[0]), *((f"bond0.{VLAN}", each) for each in given[1:])]
    assert links[f"bond0.{VLAN}"]["mtu"] == 4000
    members = {name for name, link in links.items() if link.get("master") == "bond0"}
    assert len(members) == 2
    assert set(links) == {"lo", "bond0", f"bond0.{VLAN}", *members}
    assert ip("route show default")[0]["gateway"] == network.TENANT_ADDRESS
    assert ip("route show 203.0.113.0/24")[0]["gateway"] == "198.51.100.1"
    assert ip("-6 route show default")[0]["gateway"] == "2001:db8::1"
    state = server.sh(f"cat /run/systemd/netif/links/{links[f'bond0.{VLAN}']['ifindex']}")
    assert {"DNS=198.51.100.53", "DOMAINS=storage.example"} <= set(state.splitlines())

    # The guest takes each port down itself: QEMU's e1000e tells of only its first change of link.
    nic_of = {node.mac(nic): nic for nic in (1, 2)}
    for _ in members:
        active = server.sh("cat /sys/class/net/bond0/bonding/active_slave")
        working = nic_of.pop(server.sh(f"cat /sys/class/net/{active}/bonding_slave/perm_hwaddr"))
        question = (node.tap(working), str(VLAN), "198.51.100.200", "198.51.100.77")
        answer = lab.run(sys.executable, ask_arp.__file__, *question)
        assert answer.split() == [node.mac(1), str(VLAN)]
        ssh.wait(lab, server.name)
        server.sh(f"ip link set {active} down; sleep 1")


def test_the_switch_hook_moves_a_node_between_networks(own_site, tmp_path):
    hook = tmp_path / "hook"
    hook.write_text(HOOK)
    hook.chmod(0o755)
    site = own_site(settings={"FALSEWORK_SWITCH_HOOK": str(hook)})
    lab, node = site.lab, site.add_node(small())
    lab.falsework("port", "set", node.name, node.mac(0), "--switch-port", node.tap(0))
    lab.falsework("port", "set", node.name, node.mac(1), "--switch-port", node.tap(1))
    lab.run("ip", "link", "set", node.tap(1), "nomaster")

    def bridges():
        links = json.loads(lab.run("ip", "--json", "link"))
        masters = {link["ifname"]: link.get("master") for link in links}
        return [masters[node.tap(nic)] for nic in (0, 1)]

    server = site.deploy(node, *HELD)
    server.wait_until("running")
    assert bridges() == [network.PROVISIONING, network.TENANT]

    server.release_fill()
    server.wait_until("bare-metal")
    wait_for("the boot port to be cut off", lambda: bridges() == [None, network.TENANT], DEADLINE)

    lab.falsework("instance", "delete", server.name)
    wait_for("the erase", lambda: lab.api.get("nodes", node.name)["state"] == "available", DEADLINE)
    assert bridges() == [network.PROVISIONING, None]
