import pytest

from harness.ciphers import stored_keys
from harness.fleet import GIB

TWO_DISKS = {"disks": (8 * GIB, 4 * GIB)}


@pytest.fixture
def adopt(site, operator):
    def adopt(expect=201, **node):
        columns = {"state": "adopted", "power": "on", "inspected": False} | node
        server = site.add_node(**columns)
        server.on, server.boots = True, "disk"
        operator.post("/instance-adoptions", {"name": "web", "node": server.name}, expect=expect)
        site.settle()
        return server

    return adopt


def test_adopting_and_disowning_never_touch_the_server(site, adopt, operator, agent):
    server = adopt()
    shown = site.show()
    assert (shown["state"], site.phase(), shown["image"]) == ("running", "bare-metal", None)
    assert agent.get("/boot-hosts").json()["macs"] == []
    assert site.api.delete("/instances/web", expect=409).json()["code"] == "protected"
    operator.post("/instance-adoptions", {"name": "twin", "node": server.name}, expect=409)

    operator.post("/instances/web/disown", expect=204)
    site.settle()

    node = server.node
    assert (node.state, node.needs_erase, node.holder) == ("adopted", False, None)
    assert (server.calls, site.api.items("/instances")) == ({}, [])


def test_it_is_disowned_only_while_its_disk_boots_by_itself(site, adopt, operator, agent):
    server = adopt()
    site.act("encrypt")
    operator.post("/instances/web/disown", expect=409)
    site.reach("running")
    assert agent.get("/boot-hosts").json()["macs"] == [server.node.mac]
    server.finish_conversion()
    operator.post("/instances/web/disown", expect=409)
    site.converting("decrypt").finish_conversion()
    operator.post("/instances/web/disown", expect=409)
    server.report("bare-metal")
    site.settle()

    operator.post("/instances/web/disown", expect=204)

    assert (server.on, server.boots, server.fills) == (True, "disk", [])
    assert (server.node.state, agent.get("/exports").json()["exports"]) == ("adopted", [])


def test_a_server_with_several_disks_is_encrypted_once_a_hint_names_one(site, adopt, operator):
    server = adopt(has=TWO_DISKS)

    def hint(serial):
        operator.patch(f"/nodes/{server.name}", {"root_disk": {"serial": serial}}, expect=200)

    site.act("encrypt")
    assert "root-disk hint" in site.reach("running")["conversion_error"]["message"]
    hint("S1-1")
    site.act("encrypt")
    site.booted().ask()
    server.fail("no-loader", "the disk has none")
    site.reach("running")
    hint("S1-0")

    assert site.converting("encrypt").orders["disk"]["serial"] == "S1-0"
    hint("S1-1")
    site.act("reboot")
    uncovered = site.reach("running")["encryption"]["uncovered_disks"]
    assert (server.orders["disk"]["serial"], uncovered[0]["serial"]) == ("S1-0", "S1-1")


def test_disowning_leaves_no_spare_key_behind(site, adopt, operator):
    server = adopt()
    site.act("encrypt")
    site.booted().ask()
    server.fail("no-loader", "the disk has none")
    site.reach("running")
    assert len(stored_keys()) == 1

    operator.post("/instances/web/disown", expect=204)

    assert stored_keys() == set()


def test_a_reinstall_never_guesses_which_disk_held_the_os(site, adopt, operator):
    server = adopt(has=TWO_DISKS)
    site.api.patch("/instances/web", {"protected": False}, expect=200)
    assert site.act("reinstall", expect=409)["errors"][0]["field"] == "image"
    assert site.act("reinstall", image="debian", expect=422)["code"] == "no-root-disk"
    operator.patch(f"/nodes/{server.name}", {"root_disk": {"serial": "S1-0"}}, expect=200)

    site.act("reinstall", image="debian")
    site.reach("running")

    assert server.orders["disk"]["serial"] == "S1-0"
    assert operator.post("/instances/web/disown", expect=409).json()["code"] == "not-adopted"


def test_deleting_it_erases_it_like_any_other(site, adopt):
    server = adopt()
    site.api.patch("/instances/web", {"protected": False}, expect=200)

    site.api.delete("/instances/web", expect=202)
    site.settle()

    assert (server.on, server.node.state) == (False, "erasing")


@pytest.mark.parametrize(
    "node", [{"state": "available"}, {"state": "enrolled", "needs_erase": True}]
)
def test_a_node_that_is_ours_or_holds_a_tenants_data_is_not_adopted(site, adopt, node):
    adopt(expect=409, **node)

    assert site.api.items("/instances") == []
