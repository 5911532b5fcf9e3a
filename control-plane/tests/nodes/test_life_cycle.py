"""A node's life, through the real Ironic and the plug-in."""

import uuid

import pytest

from falsework_control.events.models import Event
from falsework_control.nodes import allocation, exports, steps
from falsework_control.nodes.health import observe
from falsework_control.nodes.ironic import gateway
from falsework_control.nodes.models import Node
from harness.bmc import NO_OVERRIDE
from harness.ironic import erased

GIB = 1 << 30


def used_by_a_tenant(server, sizes=(8 * GIB,)):
    """Returns a function that releases the node."""
    holder = uuid.uuid4()
    node = allocation.claim(server.record["id"], holder)
    node.update(inventory=server.inventory(sizes))
    allocation.expose(node)
    server.bmc.power = "On"
    return lambda: allocation.release(node.id, holder)


def test_a_running_server_is_enrolled_adopted_and_forgotten_untouched(rack, operator, agent):
    server = rack.add()
    server.bmc.power = "On"

    node = server.enrol().rest()
    assert (node["state"], node["power"]) == ("enrolled", "on")
    assert server.ask("commission", expect=409)["code"] == "needs-confirmation"
    assert server.ask("adopt", expect=200)["state"] == "adopted"
    assert agent.get("/boot-hosts").json()["macs"] == []

    operator.delete(server.path, expect=202)
    rack.until(lambda: operator.get(server.path).status_code == 404)
    assert gateway.view(node["id"]) is None
    assert (server.bmc.power, server.bmc.writes) == ("On", [])


def test_a_server_that_was_switched_on_after_enrolment_is_not_commissioned(rack):
    server = rack.add()
    assert server.enrol().rest()["power"] == "off"
    server.bmc.power = "On"

    server.ask("commission")

    node = server.rest()
    assert node["state"] == "enrolled"
    assert "needs confirmation" in node["error"]
    assert server.bmc.writes == []


def test_commissioning_inspects_erases_and_powers_off(rack, agent):
    server = rack.add()
    server.bmc.power = "On"
    server.enrol(root_disk={"serial": "d1"}).ask("commission", confirm=True)
    inventory = server.inventory(sizes=(8 * GIB, 100 * GIB))

    assert server.send("orders", inventory)["verb"] == "inspect"
    assert agent.get("/boot-hosts").json()["macs"] == [server.mac]
    rack.until(lambda: server.record["state"] == "erasing")
    assert server.send("orders", inventory)["verb"] == "erase"
    server.send("reports", {"kind": "erasing", "done_bytes": 1, "total_bytes": 4})
    assert server.record["erase_progress"] == {"done_bytes": 1, "total_bytes": 4}
    server.send("reports", erased("D0", "D1"))

    node = server.rest()
    assert (node["state"], node["power"], server.bmc.power) == ("available", "off", "Off")
    assert (node["cpu_count"], node["vmm_supported"], len(node["macs"])) == (8, True, 2)
    assert (node["root_disk_identity"], node["root_disk_bytes"]) == ("D1", 100 * GIB)
    assert agent.get("/exports").json()["exports"] == []
    assert not list(rack.ironic.served.glob("pxelinux.cfg/*"))


@pytest.mark.long
def test_an_ambiguous_hint_fails_the_node_before_anything_is_erased(rack):
    server = rack.add()
    server.enrol(root_disk={"size_bytes": 8 * GIB}).ask("commission")

    server.send("orders", server.inventory(sizes=(8 * GIB, 8 * GIB)))

    node = server.rest()
    assert (node["state"], server.bmc.power, len(server.bmc.boots)) == ("failed", "Off", 1)
    assert "ambiguous: it matches D0" in node["error"]


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (erased("D0"), "did not reach D1"),
        pytest.param(
            {"kind": "failed", "code": "erase-failed", "message": "D1 still holds data"},
            "The erase failed: D1 still holds data.",
            marks=pytest.mark.long,
        ),
    ],
)
def test_a_node_whose_erase_failed_is_never_scheduled(rack, report, cause):
    server = rack.add().make_available()
    used_by_a_tenant(server, sizes=(8 * GIB, 8 * GIB))()

    # The second disk has dropped off its cable.
    assert server.send("orders", server.inventory())["verb"] == "erase"
    server.send("reports", report)

    node = server.rest()
    assert (node["state"], node["needs_erase"], server.bmc.power) == ("failed", True, "Off")
    assert cause in node["error"]
    assert not Node.objects.schedulable().exists()
    assert server.ask("commission", expect=409, as_is=True)["code"] == "needs-erase"
    assert server.ask("commission", expect=409, erase=False)["code"] == "needs-erase"


@pytest.mark.long
def test_a_node_in_use_retires_after_its_erase(rack):
    server = rack.add().make_available()
    release = used_by_a_tenant(server)

    assert server.ask("retire", expect=200)["state"] == "in-use"
    assert server.bmc.power == "On"
    release()
    server.send("orders", server.inventory())
    server.send("reports", erased("D0"))

    node = server.rest()
    assert (node["state"], node["needs_erase"], server.bmc.power) == ("retired", False, "Off")


@pytest.mark.long
def test_a_cancelled_erase_leaves_the_node_off_and_dirty(rack):
    server = rack.add().make_available()
    server.ask("erase")
    server.send("orders", server.inventory())

    server.ask("cancel")

    node = server.rest()
    assert (node["state"], node["needs_erase"], server.bmc.power) == ("failed", True, "Off")


@pytest.mark.parametrize(
    ("method", "target"), [("ipxe", "Pxe"), ("http", "UefiHttp"), ("virtual-media", "Cd")]
)
def test_the_vmm_stays_first_until_the_switch_to_disk_which_reboots_nothing(rack, method, target):
    server = rack.add().make_available(boot_method=method)
    node = allocation.claim(server.record["id"], uuid.uuid4())
    export = exports.open_stream(node, uuid.uuid4(), "0" * 64, encrypt_chunks=False)

    rack.until(lambda: steps.boot_vmm(node, export) or server.export())
    rack.until(lambda: steps.confirm_boot(node))
    assert server.bmc.override["BootSourceOverrideEnabled"] == "Continuous"
    assert export.token not in str(gateway.call("GET", f"nodes/{node.id}"))

    # A BMC that is reset forgets its override.
    server.bmc.power, server.bmc.override = "Off", dict(NO_OVERRIDE)
    rack.until(lambda: steps.set_power(node, on=True))
    assert server.token() == bytes.fromhex(export.token)

    rack.until(lambda: steps.boot_from_disk(node))
    assert server.bmc.override["BootSourceOverrideTarget"] == "Hdd"
    assert (server.bmc.boots, server.bmc.power, server.token()) == ([target] * 2, "On", None)


@pytest.mark.long
def test_bios_settings_are_applied_through_ironic(rack, operator):
    server = rack.add().make_available()
    wanted = {"Sriov": "Enabled", "Cores": 4}

    operator.put(f"{server.path}/bios", {"settings": wanted}, expect=202)

    assert server.rest()["state"] == "available"
    assert (server.bmc.bios, server.bmc.power) == (wanted, "Off")
    shown = operator.get(f"{server.path}/bios").json()
    assert shown == {"settings": wanted, "current": {"Sriov": "Enabled", "Cores": "4"}}

    operator.put(f"{server.path}/bios", {"settings": {"Unheard": 1}}, expect=202)
    assert server.rest()["state"] == "failed"


def test_power_that_ironic_has_seen_is_copied(rack):
    server = rack.add()
    node = server.enrol().rest()

    gateway.call("PUT", f"nodes/{node['id']}/states/power", {"target": "power on"})

    rack.until(lambda: observe() or server.record["power"] == "on")
    assert Event.objects.filter(resource_id=node["id"], type="node.power-changed").count() == 1

    # As a poll leaves it that falls between two changes within one second.
    (seen,) = (seen for seen in gateway.changed_since(None) if str(seen.uuid) == node["id"])
    Node.objects.update(power="off", observed_at=seen.updated_at)
    observe()
    assert server.record["power"] == "on"


@pytest.mark.long
def test_an_erase_outlasts_ironic_being_killed_and_losing_its_database(rack):
    server = rack.add().make_available()
    server.ask("erase")
    server.send("orders", server.inventory())

    rack.ironic.kill()
    for file in rack.ironic.folder.glob("ironic.sqlite*"):
        file.unlink()
    rack.until(lambda: "Ironic cannot be reached" in server.record["error"])
    rack.ironic.start()
    rack.until(lambda: (view := gateway.view(server.record["id"])) and view.notes.get("boot"))
    server.send("reports", erased("D0"))

    assert server.rest()["state"] == "available"
    assert (server.bmc.boots, server.bmc.power) == (["Pxe"], "Off")


def test_a_node_that_ironic_forgot_refuses_rescue_and_leaves_it_by_a_restart(rack):
    server = rack.add().make_available()
    node = allocation.claim(server.record["id"], uuid.uuid4())
    server.bmc.power = "On"
    rack.clear()

    with pytest.raises(steps.NodeFault, match="lost its record"):
        rack.until(lambda: steps.rescue(node, "a long password"))
    rack.until(lambda: steps.unrescue(node))

    assert (server.bmc.power, server.bmc.boots) == ("On", ["Hdd"])
