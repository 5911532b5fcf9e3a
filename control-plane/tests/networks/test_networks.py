from uuid import uuid4

import pytest

from falsework_control.networks import attachments, catalog


def test_a_projects_network_is_hidden_from_others_and_a_shared_one_is_read_only(
    lan, storage, admin, outsider
):
    assert [network["name"] for network in admin.items("/networks")] == ["lan", "storage"]
    assert [network["name"] for network in outsider.items("/networks")] == ["lan"]
    assert {subnet["network"] for subnet in outsider.items("/subnets")} == {"lan"}
    outsider.get("/networks/storage", expect=404)
    outsider.post("/addresses", {"network": storage["id"]}, expect=404)

    admin.patch("/networks/lan", {"mtu": 9000}, expect=403)
    admin.post("/subnets", {"network": "lan", "cidr": "203.0.113.0/24"}, expect=403)
    admin.delete(f"/subnets/{lan['subnets'][0]['id']}", expect=403)
    admin.patch("/networks/storage", {"mtu": 1500}, expect=200)


def test_a_tenant_is_given_a_vlan_and_never_chooses_one(storage, admin, outsider, settings):
    admin.post("/networks", {"name": "own"}, expect=403)
    settings.PROJECT_VLANS = "19-21"
    admin.post("/networks", {"name": "own", "vlan": 21}, expect=403)
    admin.post("/networks", {"name": "own", "shared": True}, expect=403)

    made = [api.post("/networks", {"name": "own"}, expect=201).json() for api in (admin, outsider)]

    assert [(each["vlan"], each["tagged"]) for each in made] == [(19, True), (21, True)]
    assert admin.post("/networks", {"name": "more"}, expect=409).json()["code"] == "no-free-vlan"


def test_names_and_vlans_are_taken_once(lan, storage, operator):
    for wish, field in [
        ({"name": "lan", "shared": True}, "name"),
        ({"name": "storage"}, "name"),
        ({"name": "other", "vlan": 20}, "vlan"),
    ]:
        assert operator.post("/networks", wish, expect=409).json()["errors"][0]["field"] == field


def test_a_network_is_isolated_only_if_a_hook_sets_the_switches(lan, viewer, settings):
    assert not viewer.get("/networks/lan").json()["isolated"]
    settings.SWITCH_HOOK = "/etc/falsework/switch-hook"
    assert viewer.get("/networks/lan").json()["isolated"]


def test_a_projects_own_default_comes_before_the_shared_one(
    lan, storage, operator, project, other_project
):
    operator.patch("/networks/storage", {"default": True}, expect=200)
    operator.post("/networks", {"name": "wan", "shared": True, "default": True}, expect=201)

    assert [catalog.default_for(each).name for each in (project, other_project)] == [
        "storage",
        "wan",
    ]
    assert not operator.get("/networks/lan").json()["default"]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"cidr": "203.0.113.0"}, "cidr"),
        ({"cidr": "203.0.113.5/24"}, "cidr"),
        ({"cidr": "203.0.113.0/33"}, "cidr"),
        ({"cidr": "224.0.0.0/24"}, "cidr"),
        ({"cidr": "0.0.0.0/0"}, "cidr"),
        ({"cidr": "fe80::%eth0/64"}, "cidr"),
        ({"cidr": "192.0.2.128/25"}, "cidr"),
        ({"gateway": "192.0.2.1"}, "gateway"),
        ({"gateway": "203.0.113.255"}, "gateway"),
        ({"gateway": "fe80::1"}, "gateway"),
        ({"dns_servers": ["dns.example"]}, "dns_servers.0"),
        ({"dns_search": ["a.example\nnameserver 203.0.113.9"]}, "dns_search.0"),
        ({"routes": [{"destination": "2001:db8::/32", "gateway": "203.0.113.1"}]}, "routes"),
        ({"routes": [{"destination": "10.0.0.0/8", "gateway": "10.0.0.1"}]}, "routes"),
        ({"reserved_ranges": [{"first": "203.0.113.9", "last": "203.0.113.1"}]}, "reserved_ranges"),
        ({"reserved_ranges": [{"first": "203.0.113.9", "last": "2001:db8::"}]}, "reserved_ranges"),
    ],
)
def test_a_bad_subnet_is_refused_with_its_field(lan, operator, change, field):
    response = operator.post("/subnets", {"network": "lan", "cidr": "203.0.113.0/24", **change})

    assert response.status_code in (409, 422)
    assert [fault["field"] for fault in response.json()["errors"]] == [field]


def test_a_bad_subnet_takes_its_new_network_with_it(operator):
    subnets = [{"cidr": "192.0.2.0/24"}, {"cidr": "192.0.0.0/16"}]

    problem = operator.post("/networks", {"name": "new", "subnets": subnets}, expect=409).json()

    assert problem["errors"][0]["field"] == "subnets.1.cidr"
    assert operator.items("/networks") == []


def test_a_change_to_a_subnet_leaves_the_rest_and_spares_addresses_in_use(lan, operator):
    path = f"/subnets/{lan['subnets'][0]['id']}"
    taken = operator.post("/addresses", {}, expect=201).json()["address"]
    route = {"destination": "10.0.0.0/8", "gateway": taken}

    operator.patch(path, {"gateway": taken}, expect=409)
    changed = operator.patch(path, {"gateway": None, "routes": [route]}, expect=200).json()

    assert (changed["gateway"], changed["dns_servers"]) == (None, ["192.0.2.53"])
    assert changed["routes"] == [route]


def test_a_network_in_use_cannot_be_deleted(lan, operator, project):
    attachments.attach(instance_id := uuid4(), project)

    assert "instances" in operator.delete("/networks/lan", expect=409).json()["detail"]
    operator.delete(f"/subnets/{lan['subnets'][0]['id']}", expect=409)

    attachments.detach(instance_id)
    operator.delete("/networks/lan", expect=204)
    assert operator.items("/subnets") == []
