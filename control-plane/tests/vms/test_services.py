import pytest

from falsework import firewall
from falsework.errors import FalseworkError
from falsework_control.services import catalog
from harness import views
from harness.vms import denial, offer_service_image

BOOT = "a" * 64


def service(api, name, kind, expect=201, **wish):
    return api.post("/services", {"name": name, "kind": kind, **wish}, expect=expect).json()


def test_clients_go_where_their_services_are_and_lend_their_card(vms, admin):
    hosts = vms.add_host(), vms.add_host()
    files = service(admin, "files", "file")
    service(admin, "apart", "network")
    net = service(
        admin, "net", "network", beside="files", firewall=[firewall.parse("allow in tcp 80")]
    )
    views.view(admin, "www", "none / volatile")
    attached = [{"view": "www", "service": "files"}, {"view": "www", "tag": "direct"}]
    assert vms.create(views=attached, network_service="apart", expect=409)["code"] == "no-capacity"
    vm = vms.running(views=attached, network_service="net")

    machine = hosts[0].order("machines", vm)
    assert (machine["ports"], [one["tag"] for one in machine["views"]]) == ([], ["direct"])
    assert {link["service"] for link in machine["links"]} == {files["id"], net["id"]}
    [card] = [one["card"] for one in hosts[0].order("services", net)["clients"]]
    assert (card["addresses"], card["port"]["addresses"]) == (["192.0.2.2/24"], ["192.0.2.2"])
    assert card["routes"] == [{"to": "0.0.0.0/0", "gateway": "192.0.2.1"}]
    order = hosts[0].order("services", files)
    manager = views.Host(order["file_host"])
    manager.api = type(admin)(order["token"], prefix="/agent/v1")
    [mount] = manager.sync()["mounts"]
    assert (mount["protocol"], mount["id"]) == ("link", order["clients"][0]["views"][0]["mount"])
    assert [one["connected"] for one in admin.get("/services/net").json()["clients"]] == [True]

    admin.delete("/services/net", expect=409)
    vms.act("stop")
    vms.reach("stopped")
    vms.act("equip", expect=200, views=[], network_service=None)
    for name in ("net", "files"):
        admin.delete(f"/services/{name}", force=True, expect=204)
    orders = hosts[0].sync()
    assert (len(orders["machines"][0]["ports"]), len(orders["discard"])) == (1, 2)
    assert admin.items("/mounts") == []


def test_a_bad_image_gets_no_further_than_the_first_service(vms, admin, settings, tmp_path):
    host = vms.add_host()
    first, *_ = (service(admin, name, "network", auto_upgrade=name != "c") for name in "abc")

    def standing():
        for _ in range(3):
            host.sync()
            host.sync()
            catalog.upgrade_next()
        return [(one["state"], one["upgradable"]) for one in admin.items("/services")]

    assert standing() == [("healthy", False)] * 3
    offer_service_image(settings, tmp_path, b"second")
    catalog.upgrade_next()
    host.said[first["id"]] = {"is_healthy": False}
    assert standing() == [("starting", False), ("healthy", True), ("healthy", True)]
    host.said.clear()
    assert standing() == [("healthy", False), ("healthy", False), ("healthy", True)]
    host.said[first["id"]] = {"is_healthy": False}
    assert standing()[0] == ("unhealthy", False)


def test_each_denial_is_audited_once_with_its_reason(vms, admin):
    host = vms.add_host()
    rules = [{"label": "secret", "read": 2, "write": None}]
    admin.post("/policies", {"name": "strict", "labels": rules}, expect=201)
    files = service(admin, "files", "file", policy="strict")
    views.view(admin, "www", "none / volatile")
    vms.running(views=[{"view": "www", "service": "files"}])
    refused = denial(host.order("services", files)["clients"][0]["link"], path="/<b>\u202e")
    host.said[files["id"]] = {"denials": [refused]}
    for _ in range(2):
        assert host.sync()["services"][0]["audited"] == [refused["id"]]

    [kept] = admin.items("/denials", instance="web")
    assert (kept["path"], kept["policy"]) == (refused["path"], "strict")
    assert "is not one that the policy trusts" in kept["reason"]
    assert [one["actor"] for one in admin.items("/audit-entries") if one["status"] == 403] == [
        "instance:web"
    ]

    admin.patch("/policies/strict", {"boots": [{"measurement": BOOT, "level": 2}]}, expect=200)
    assert host.sync()["services"][0]["policy"]["boots"][0]["level"] == 2
    questions = [("secret", "read", BOOT), ("secret", "write", BOOT), ("other", "read", BOOT)]
    verdicts = [
        admin.get("/policies/strict/verdict", label=label, access=access, measurement=boot).json()
        for label, access, boot in [*questions, ("secret", "read", "b" * 64)]
    ]
    assert [one["allowed"] for one in verdicts] == [True, False, False, False]
    admin.delete("/policies/strict", expect=409)


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("allow in tcp 80", {"protocol": "tcp", "first_port": 80, "last_port": 80}),
        (" Allow  in 1-9 ::/0", {"first_port": 1, "last_port": 9, "peer": "::/0"}),
        ("allow in 10.0.0.0/8", {"peer": "10.0.0.0/8"}),
    ],
)
def test_a_rule_is_read_as_people_type_it(text, rule):
    assert firewall.parse(text) == {"action": "allow", "direction": "in", **rule}


@pytest.mark.parametrize("text", ["allow", "allow in http", "allow in 80 tcp", "deny out 1-2-3"])
def test_anything_else_is_not_a_rule(text):
    with pytest.raises(FalseworkError, match="is not a rule"):
        firewall.parse(text)
