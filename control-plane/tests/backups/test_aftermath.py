"""What a restored database must not do to servers that have gone on without it."""

import pytest
from django.utils import timezone

from falsework_control.backups import aftermath
from harness.cloud import Cloud


@pytest.fixture
def cloud(fleet, member):
    return Cloud(fleet, member)


def test_a_disk_that_was_yet_to_be_filled_is_not_streamed_over(cloud, fleet):
    fleet.add()
    cloud.create()
    server = cloud.booted()

    aftermath.make_safe(timezone.now())
    cloud.settle()

    assert (server.ask()["verb"], server.fills) == ("stop", [])
    assert cloud.show()["error"]["code"] == "restored"


def test_one_whose_vmm_has_gone_on_meanwhile_runs_again(cloud, fleet):
    fleet.add()
    cloud.create()
    server = cloud.booted()
    server.ask()

    aftermath.make_safe(timezone.now())
    server.report("streaming")

    assert cloud.show()["state"] == "running"
    assert not server.ask()["fresh"]


def test_no_server_is_given_out_erased_or_powered_off(cloud, fleet):
    for _ in range(2):
        fleet.add()
    kept, leaving = cloud.on_bare_metal("kept"), cloud.on_bare_metal("leaving")
    free, erasing = fleet.add(), fleet.add(state="erasing", plan=["available"], needs_erase=True)
    cloud.api.delete("/instances/leaving", expect=202)

    aftermath.make_safe(timezone.now())
    cloud.settle()

    assert [cloud.show(name)["state"] for name in ("kept", "leaving")] == ["running", "failed"]
    assert (kept.on, leaving.on) == (True, True)
    assert [server.node.plan for server in (free, erasing)] == [["enrolled"]] * 2
    assert cloud.create("new", expect=409)["code"] == "no-capacity"
