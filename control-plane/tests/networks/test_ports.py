from uuid import uuid4

import pytest

from falsework_control.networks import attachments, wiring

BOOT, A, B, C = [f"52:54:00:0a:00:0{n}" for n in range(4)]


def set_ports(api, *ports, expect=200):
    return api.put("/nodes/node/ports", {"ports": ports}, expect=expect).json()


def network_data(node, project, *networks):
    attachments.attach(instance_id := uuid4(), project, networks)
    return wiring.network_data(node, instance_id, uses_vmm=True)


def test_ports_have_defaults_and_are_for_operators_alone(node, operator, admin):
    ports = operator.get("/nodes/node/ports").json()["ports"]

    assert [port["role"] for port in ports] == ["boot", "data", "unused", "unused"]
    admin.get("/nodes/node/ports", expect=403)


@pytest.mark.parametrize("mac", ["52-54-00-0A-00-02", "5254.000a.0002", " 5254000A0002 "])
def test_a_mac_may_be_spelt_in_any_way(node, operator, mac):
    assert set_ports(operator, {"mac": mac})["ports"][2]["role"] == "data"


@pytest.mark.parametrize(
    ("ports", "words"),
    [
        ([{"mac": "eth1"}], "MAC"),
        ([{"mac": BOOT}], "that port, and no other, has the role boot"),
        ([{"mac": A, "role": "boot"}], "that port, and no other, has the role boot"),
        ([{"mac": "52:54:00:0a:00:09"}], "has no NIC"),
        ([{"mac": A}, {"mac": A.upper()}], "listed twice"),
        ([{"mac": A, "role": "unused", "bond": "up"}], "Only a data port"),
        ([{"mac": A, "bond_mode": "balance-rr"}], "needs a bond"),
        ([{"mac": A, "bond": "up"}, {"mac": B, "bond": "up", "network": "lan"}], "differ"),
    ],
)
def test_ports_that_cannot_work_are_refused(node, lan, operator, ports, words):
    assert words in set_ports(operator, *ports, expect=422)["detail"]


def test_ports_do_not_change_under_an_instance(node, operator):
    node.update(state="in-use", holder=uuid4())

    assert set_ports(operator, expect=409)["code"] == "in-use"


def test_a_node_that_cannot_carry_the_networks_says_why(node, lan, operator, project):
    operator.post("/networks", {"name": "back"}, expect=201)
    attachments.attach(instance_id := uuid4(), project, ["lan", "back"])
    assert "no data port left" in wiring.unfit_reason(node, instance_id, uses_vmm=True)

    set_ports(operator, {"mac": C, "network": "back"})

    assert wiring.unfit_reason(node, instance_id, uses_vmm=True) is None
    operator.delete("/networks/back", expect=409)


def test_the_config_drive_describes_a_bond_with_a_vlan(node, lan, storage, operator, project):
    set_ports(operator, {"mac": B, "bond": "up"}, {"mac": C, "bond": "up"})

    data = network_data(node, project, "lan", "storage")

    first, second, bond, vlan = data["links"]
    assert [port["ethernet_mac_address"] for port in (first, second)] == [B, C]
    assert (bond["bond_links"], bond["bond_mode"]) == ([first["id"], second["id"]], "802.3ad")
    assert (vlan["vlan_link"], vlan["vlan_id"], vlan["mtu"]) == (bond["id"], 20, 9000)
    assert [(each["ip_address"], each["link"]) for each in data["networks"]] == [
        ("192.0.2.100", bond["id"]),
        ("2001:db8::1", bond["id"]),
        ("198.51.100.3", vlan["id"]),
    ]
    routes = [(r["network"], r["gateway"]) for each in data["networks"] for r in each["routes"]]
    assert routes == [("0.0.0.0", "192.0.2.1"), ("::", "fe80::1"), ("203.0.113.0", "198.51.100.2")]
    assert data["services"] == [{"type": "dns", "address": "192.0.2.53"}]


def test_a_name_server_of_two_subnets_is_named_once_on_their_link(node, operator, project):
    subnets = [
        {"cidr": "192.0.2.0/24", "dns_servers": ["192.0.2.53"]},
        {"cidr": "2001:db8::/64", "dns_servers": ["192.0.2.53", "2001:db8::53"]},
    ]
    operator.post("/networks", {"name": "both", "subnets": subnets}, expect=201)

    four, six = network_data(node, project, "both")["networks"]

    assert (four["dns_nameservers"], six["dns_nameservers"]) == (["192.0.2.53"], ["2001:db8::53"])


def test_without_a_subnet_the_guest_asks_the_sites_dhcp(node, operator, project):
    without_network = network_data(node, project)
    operator.post("/networks", {"name": "bare"}, expect=201)

    for data in (without_network, network_data(node, project, "bare")):
        assert [link["ethernet_mac_address"] for link in data["links"]] == [A]
        assert [each["type"] for each in data["networks"]] == ["ipv4_dhcp"]
