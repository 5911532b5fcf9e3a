"""Stop, start, reinstall, rescue and delete."""

import typing

import pytest

from falsework_control.accounts.models import UsageRecord
from falsework_control.instances.models import Instance
from falsework_control.instances.states import ERRANDS, MACHINE, Action, InstanceState
from falsework_control.networks.models import Address
from falsework_control.nodes.models import Export
from harness.fleet import GIB, add_image

PASSWORD = {"password": "a long password"}
BODIES = {"rescue": PASSWORD, "capture": {"image": "golden"}}
BODIES |= {"resize": {"flavor": "any"}, "equip": {"views": []}, "roll-back": {"snapshot": "any"}}
# One is an operator's, and the other has a collection of its own.
ELSEWHERE = {"move", "snapshot"}


@pytest.fixture
def server(cloud):
    return cloud.fleet.add(hardware_has={"disks": [4 * GIB, 8 * GIB]})


def put_in(cloud, state):
    """Takes a new instance to a state, by the requests that lead there."""
    if state == "scheduling":
        cloud.fleet.servers["node-1"].node.update(state="erasing", plan=["available"])
    if state in ("scheduling", "deploying"):
        return cloud.create()
    server = cloud.on_bare_metal()
    if state == "failed":
        server.faults["set_power"] = "The BMC cannot be reached."
    if state == "deleting":
        cloud.api.delete("/instances/web")
    requests = {
        "stopping": ["stop"],
        "stopped": ["stop", None],
        "starting": ["stop", None, "start"],
        "rebooting": ["reboot"],
        "reinstalling": ["reinstall"],
        "rescuing": ["rescue"],
        "rescued": ["rescue", None],
        "unrescuing": ["rescue", None, "unrescue"],
        "capturing": ["stop", None, "capture"],
        "failed": ["stop", None],
    }
    for action in requests.get(state, []):
        if action:
            cloud.act(action, **BODIES.get(action, {}))
        else:
            cloud.settle()
    return cloud.show()


@pytest.mark.parametrize("state", [it for it in InstanceState.values if it not in ERRANDS])
def test_every_state_refuses_what_it_does_not_offer_and_can_be_deleted(cloud, server, store, state):
    shown = put_in(cloud, state)
    assert shown["state"] == state
    for action in set(typing.get_args(Action)) - set(shown["actions"]) - ELSEWHERE:
        refusal = cloud.act(action, expect=409, **BODIES.get(action, {}))
        assert refusal["actions"] == shown["actions"]

    cloud.api.delete("/instances/web", expect=202)
    cloud.settle()

    cloud.api.get("/instances/web", expect=404)
    assert server.node.holder is None
    assert (Address.objects.count(), Export.objects.count()) == (0, 0)
    assert not UsageRecord.objects.filter(resource_type="instance", ended_at=None).exists()
    assert not server.on or state == "failed"


def test_the_api_names_every_action_of_the_machine():
    offered = {action for state in InstanceState for action in MACHINE.actions(state)}
    assert offered == set(typing.get_args(Action))


def test_delete_frees_the_quota_at_once_and_has_the_node_erased(cloud, server, project):
    project.update(quota_limits={"instances": 1})
    cloud.fleet.add(hardware_has={"cpus": 4})
    cloud.streaming()
    assert cloud.create("second", expect=409)["code"] == "quota-exceeded"

    cloud.api.delete("/instances/web", expect=202)

    assert "being deleted" in cloud.create("web", expect=409)["detail"]
    cloud.create("second")
    cloud.reach("running", "second")
    assert (server.node.state, server.node.exposed_disks) == ("erasing", ["S1-0", "S1-1"])


def test_delete_does_not_wait_for_ever_for_a_silent_bmc(cloud, server):
    cloud.streaming().faults["set_power"] = None
    cloud.api.delete("/instances/web")
    cloud.settle(until=lambda: server.calls["set_power"] > 2)
    assert Address.objects.exists()

    cloud.pass_time(minutes=3)
    cloud.settle()

    assert (Instance.objects.count(), server.node.state) == (0, "erasing")


def test_protection_forbids_what_would_lose_the_disk(cloud, server):
    cloud.streaming(protected=True)
    assert cloud.show()["actions"] == ["stop", "reboot"]
    assert cloud.api.delete("/instances/web", expect=409).json()["code"] == "protected"
    assert cloud.act("reinstall", expect=409)["code"] == "protected"

    cloud.api.patch("/instances/web", {"protected": False}, expect=200)
    cloud.api.delete("/instances/web", expect=202)


def test_stop_asks_the_os_and_then_cuts_the_power(cloud, server):
    cloud.on_bare_metal().obeys_shutdown = False
    cloud.act("stop")
    cloud.settle(until=lambda: server.calls["set_power"] > 5)
    assert (server.on, cloud.show()["state"]) == (True, "stopping")

    cloud.pass_time(minutes=3)
    assert cloud.reach("stopped")["power"] == "off"

    cloud.act("start")
    cloud.reach("running")
    cloud.act("stop", force=True)
    cloud.reach("stopped")
    assert not server.on


def test_an_os_that_switched_itself_off_can_be_started(cloud, server):
    cloud.on_bare_metal().switch(on=False)
    server.node.update(power="off")

    cloud.act("start")

    assert cloud.reach("running")["power"] == "on"


def test_a_half_filled_disk_is_running_again_only_when_its_vmm_says_so(cloud, server):
    cloud.streaming()
    cloud.act("reboot")
    cloud.settle(until=lambda: server.is_starting_vmm)
    assert cloud.show()["state"] == "starting"
    assert cloud.reach("running")["phase"] == "streaming"


def test_reinstall_keeps_the_node_the_addresses_and_the_disk(cloud, server):
    cloud.on_bare_metal(user_data="old")
    before, old_orders, old_export = cloud.show(), server.orders, server.job
    newer = add_image("newer")
    # The other disk now looks like the better root disk, and holds the tenant's data.
    server.inventory["disks"][1]["size_bytes"] = 4 * GIB
    server.inventory["disks"].reverse()

    accepted = cloud.act("reinstall", image="newer", user_data="new")
    assert (accepted["phase"], accepted["progress"]) == ("initializing", None)
    after = cloud.reach("running")

    assert all(after[key] == before[key] for key in ("id", "node", "addresses"))
    assert (after["image"], after["phase"]) == ("newer", "streaming")
    assert (server.orders["root"], server.orders["fresh"]) == (newer.root, True)
    assert server.orders["disk"] == old_orders["disk"]
    assert server.orders["deployment"] != old_orders["deployment"]
    assert not Export.objects.filter(id=old_export).exists()
    assert Instance.objects.get().user_data == b"new"
    assert server.node.state == "in-use"
    cloud.api.delete("/images/debian", expect=204)


def test_reinstall_writes_to_no_other_disk_when_its_own_is_gone(cloud, server):
    cloud.on_bare_metal()
    del server.inventory["disks"][0]
    cloud.act("reinstall")

    assert cloud.reach("failed")["error"]["code"] == "no-root-disk"
    assert len(server.fills) == 1


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"size_bytes": 5 * GIB}, "more than the instance's disk has"),
        ({"sector_size": 4096}, "another sector size"),
        ({"partition_table": "none", "streamable": False}, "no partition table"),
        ({"size_bytes": 1 << 20}, "cut short"),
    ],
)
def test_an_image_that_cannot_work_is_refused_while_the_old_os_is_whole(
    cloud, server, facts, cause
):
    cloud.on_bare_metal()
    add_image("wrong", **facts)

    assert cause in cloud.act("reinstall", image="wrong", expect=422)["detail"]
    assert (cloud.show()["state"], cloud.show()["image"]) == ("running", "debian")


def test_rescue_is_refused_until_the_disk_needs_no_vmm(cloud, server):
    cloud.streaming()
    assert cloud.act("rescue", expect=409, **PASSWORD)["code"] == "needs-vmm"
    server.report("bare-metal")
    cloud.settle()

    cloud.act("rescue", **PASSWORD)
    assert cloud.reach("rescued")["actions"] == ["unrescue", "capture", "delete"]
    assert server.boots == "rescue"

    cloud.act("unrescue")
    assert (cloud.reach("running")["phase"], server.boots) == ("bare-metal", "disk")
    assert Instance.objects.get().rescue_password is None


def test_the_switch_is_set_before_boot_at_bare_metal_and_after_release(
    cloud, server, settings, tmp_path
):
    hook, log = tmp_path / "hook", tmp_path / "log"
    hook.write_text(f'#!/bin/sh\necho "$1" >>{log}\n')
    hook.chmod(0o700)
    settings.SWITCH_HOOK = str(hook)

    cloud.streaming()
    assert log.read_text().split() == ["boot"]
    server.report("bare-metal")
    cloud.settle()
    cloud.api.delete("/instances/web")
    cloud.settle()

    assert log.read_text().split() == ["boot", "bare-metal", "release"]
