"""A deployment that fails is moved, changed or given up, and always says why."""

import pytest

from falsework_control.images import store
from falsework_control.networks import switch
from falsework_control.networks.models import SwitchChange
from harness.fleet import MIB


def test_a_node_that_does_not_boot_is_set_aside_and_another_is_tried(cloud):
    broken, _ = cloud.fleet.add(), cloud.fleet.add()
    broken.faults["boot_vmm"] = "The BMC at 192.0.2.9 refused the password."
    addresses = cloud.create()["addresses"]

    shown = cloud.reach("running")

    assert (shown["node"], shown["error"], shown["addresses"]) == ("node-2", None, addresses)
    assert (broken.node.holder, broken.node.plan) == (None, ["failed"])
    assert "refused the password" in broken.node.failure
    told = " ".join(event["message"] for event in cloud.timeline())
    assert "Node node-1 did not boot the VMM. Trying another node." in told
    assert "192.0.2.9" not in told


def test_no_more_than_three_nodes_are_tried(cloud, operator):
    servers = [cloud.fleet.add() for _ in range(4)]
    for server in servers:
        server.faults["boot_vmm"] = "The BMC cannot be reached."
    cloud.create()

    shown = cloud.reach("failed")

    assert shown["error"] == {
        "code": "node-did-not-boot",
        "message": "Node node-3 did not boot the VMM.",
        "detail": None,
    }
    assert "BMC" in operator.get("/instances/web").json()["error"]["detail"]
    assert shown["actions"] == ["reinstall", "delete"]
    assert servers[3].node.state == "available"


def test_a_fault_of_the_image_is_not_carried_to_another_node(cloud):
    server, spare = cloud.fleet.add(), cloud.fleet.add()
    cloud.create()
    cloud.booted().ask()
    server.fail("no-loader", "the EFI partition\x1b[2J is empty")

    message = cloud.reach("failed")["error"]["message"]

    assert message.endswith("can start: the EFI partition [2J is empty.")
    assert spare.node.state == "available"
    assert server.ask()["verb"] == "stop"


def test_a_disk_that_proves_too_small_gets_no_orders_to_fill(cloud):
    server = cloud.fleet.add(inspected=False, hardware_has={"disks": [32 * MIB]})
    cloud.create()

    assert cloud.reach("failed")["error"]["code"] == "disk-too-small"
    assert (server.orders["verb"], server.fills) == ("stop", [])
    assert "32 MiB" in server.orders["reason"]


@pytest.mark.parametrize(("method", "state"), [("auto", "running"), ("stream", "failed")])
def test_hardware_that_proves_unsupported_falls_back_unless_told_not_to(cloud, method, state):
    cloud.fleet.add(inspected=False, hardware_has={"unsupported": "the CPU has no SVM"})
    cloud.create(method=method)

    shown = cloud.reach(state)

    assert shown["method"] == ("direct" if method == "auto" else "stream")
    assert "no SVM" in (shown["error"]["message"] if shown["error"] else shown["method_reason"])


def test_a_vmm_that_was_given_up_starts_no_guest(cloud):
    slow, _ = cloud.fleet.add(), cloud.fleet.add()
    cloud.create()
    cloud.booted().ask()
    cloud.pass_time(minutes=11)

    cloud.settle(until=lambda: cloud.show()["state"] == "scheduling")

    slow.send("reports", kind="progress", phase="streaming", expect=404)
    assert cloud.reach("running")["node"] == "node-2"
    assert slow.node.state == "erasing"


def test_an_instance_that_has_run_never_leaves_its_node(cloud):
    server, _ = cloud.fleet.add(), cloud.fleet.add()
    cloud.on_bare_metal()
    server.faults["boot_vmm"] = "The BMC cannot be reached."
    cloud.act("reinstall")

    assert cloud.reach("failed")["node"] == "node-1"


def test_lost_state_stops_the_instance_and_never_starts_a_new_fill(cloud):
    server = cloud.fleet.add()
    cloud.streaming().fail("state-missing", "the state area is blank")
    assert "Nothing was written" in cloud.reach("failed")["error"]["message"]

    server.report("streaming")
    assert cloud.show()["state"] == "failed"

    cloud.act("reboot")
    assert cloud.reach("running")["error"] is None
    assert len(server.fills) == 1


def test_orders_wait_for_the_store(cloud, monkeypatch):
    def read(*_):
        raise store.StoreUnavailableError("cannot be reached")

    server = cloud.fleet.add()
    with monkeypatch.context() as outage:
        outage.setattr(store, "read", read)
        cloud.create()
        cloud.booted().send("orders", expect=503, **server.inventory)

    assert cloud.reach("running")["error"] is None


@pytest.mark.parametrize(
    ("action", "step", "undone"),
    [
        ("reinstall", "boot_vmm", "The OS was not started within 120 minutes."),
        ("reinstall", "set_power", "The node did not power off within 15 minutes."),
        ("stop", "set_power", "The node did not power off within 15 minutes."),
        ("reboot", "set_power", "The node did not power off within 15 minutes."),
        ("rescue", "rescue", "The rescue system did not start within 60 minutes."),
    ],
)
def test_each_wait_has_a_deadline(cloud, action, step, undone):
    cloud.fleet.add()
    server = cloud.on_bare_metal()
    server.faults[step], server.calls[step] = None, 0
    cloud.act(action, **{"password": "a long password"} if action == "rescue" else {})
    # Time without a worker is not held against the node.
    cloud.pass_time(days=1)
    cloud.settle(until=lambda: server.calls[step] > 1)
    assert cloud.show()["deadline"]

    cloud.pass_time(hours=3)

    error = cloud.reach("failed")["error"]
    assert (error["code"], error["message"]) == ("timed-out", undone)


def test_a_switch_hook_that_fails_keeps_the_node_from_booting(cloud, settings):
    settings.SWITCH_HOOK, settings.SWITCH_HOOK_DEADLINE = "/bin/false", 0
    server = cloud.fleet.add()
    cloud.create()

    assert cloud.reach("failed")["error"]["code"] == "switch-ports"
    assert not server.on

    cloud.api.delete("/instances/web", expect=202)
    cloud.settle()
    assert server.node.plan == ["failed"]

    switch.retry_releases()
    settings.SWITCH_HOOK = "/bin/true"
    switch.retry_releases()
    assert SwitchChange.objects.get().done


def test_a_guest_cannot_take_its_node_out_of_service(cloud):
    server = cloud.fleet.add()
    cloud.streaming().fail("no-root-disk", "forged")
    cloud.reach("failed")

    cloud.api.delete("/instances/web", expect=202)
    cloud.settle()

    assert (server.node.state, server.node.plan) == ("erasing", ["available"])


def test_a_disk_error_under_a_running_os_is_a_warning_until_the_disk_is_filled(cloud):
    cloud.fleet.add()
    server = cloud.streaming()
    server.report("streaming")

    server.fail("disk-error", "a write failed")
    server.report("streaming")

    shown = cloud.show()
    assert (shown["state"], shown["warning"]["code"]) == ("running", "disk-error")
    server.report("devirtualizing")
    assert cloud.show()["warning"] is None


@pytest.mark.parametrize("boots_again", [False, True])
def test_a_disk_error_before_the_os_starts_is_fatal(cloud, boots_again):
    cloud.fleet.add()
    server = cloud.streaming()
    if boots_again:
        server.report("streaming")
        server.ask()

    server.fail("disk-error", "the port does not start")

    assert cloud.show()["error"]["code"] == "disk-error"


def test_a_start_that_waits_for_the_vmm_powers_on_once(cloud):
    cloud.fleet.add()
    server = cloud.streaming()
    cloud.act("reboot")
    cloud.booted()
    calls, polls = server.calls["set_power"], iter(range(5, -1, -1))

    cloud.settle(until=lambda: not next(polls, 0))

    assert (cloud.show()["state"], server.calls["set_power"]) == ("starting", calls)
    cloud.reach("running")
