"""A disk becomes an image, in the real store."""

import pytest

from falsework_control.images.models import ImageImport
from falsework_control.instances import capturing
from falsework_control.nodes import rescued_disk
from harness import rescued
from harness.servers import wait_for
from harness.store import MIB, disk, exported
from harness.workflows import settle

IMAGE = disk(size=20 * MIB)
DISK_BYTES = 72 * MIB
PASSWORD = {"password": "a long password"}


@pytest.fixture
def server(cloud, store, monkeypatch):
    # One piece a step.
    monkeypatch.setattr(capturing, "STEP_SECONDS", 0)
    cloud.fleet.add(hardware_has={"disks": [DISK_BYTES]})
    server = cloud.on_bare_metal()
    cloud.act("stop")
    cloud.reach("stopped")
    return server


@pytest.fixture
def served():
    with rescued.serving(rescued.installed(IMAGE, DISK_BYTES)) as served:
        yield served


def until(cloud, look):
    def reached():
        settle(rounds=1)
        return look(shown := cloud.show()) and shown

    return wait_for(reached)


def ended(cloud):
    return until(cloud, lambda shown: shown["state"] != "capturing")


def begun(cloud):
    cloud.act("capture", image="golden")
    return until(cloud, lambda shown: shown["capture"]["read_bytes"])["capture"]


def test_the_command_captures_all_but_the_config_drive(falsework, cloud, server, served, worker):
    result = falsework("instance", "capture", "web", "--image", "golden")

    # The instance's own image has the same first sector but for the partition's size, and no data.
    assert (
        result.stdout == "Captured web as golden, version 1: 384.0 KiB of its 20.0 MiB are new.\n"
    )
    assert rescued.USER_DATA in served.content
    assert exported(cloud.api, "golden") == IMAGE
    assert (cloud.show()["state"], server.on, server.boots) == ("stopped", False, "disk")
    assert "start" in cloud.show()["actions"]

    served.is_mounted = True
    refused = falsework("instance", "capture", "web", "--image", "golden", status=1)
    assert "web was not captured. The disk is in use" in refused.stderr


def test_a_rescued_instance_stays_in_its_rescue_system(cloud, server, served):
    cloud.act("rescue", **PASSWORD)
    cloud.reach("rescued")
    server.calls.clear()

    cloud.act("capture", image="debian")

    shown = ended(cloud)
    assert (shown["state"], shown["capture"]["version"]) == ("rescued", 2)
    assert (shown["image_version"], server.calls) == (1, {})


@pytest.mark.parametrize(
    "code", ["disk-unreadable", "node-silent", "cancelled", "node-fault", "quota-exceeded"]
)
def test_a_failure_leaves_no_image_and_the_instance_stopped(
    cloud, server, served, project, monkeypatch, code
):
    if code == "node-fault":
        server.faults["rescue"] = "The BMC at 192.0.2.9 cannot be reached."
        cloud.act("capture", image="golden")
    elif code == "quota-exceeded":
        project.update(quota_limits={"image_bytes": 2 * MIB})
        cloud.act("capture", image="golden")
    elif code == "cancelled":
        cloud.api.post(f"/image-imports/{begun(cloud)['image_import']}/cancel", expect=200)
    elif code == "node-silent":
        begun(cloud)
        monkeypatch.setattr(capturing, "SILENCES_ALLOWED", 2)
        monkeypatch.setattr(rescued_disk, "_address", silent)
    else:
        begun(cloud)
        served.writes += 1

    shown = ended(cloud)
    assert (shown["capture"]["error"] or {"code": "cancelled"})["code"] == code
    assert (shown["state"], server.on, server.boots) == ("stopped", False, "disk")
    assert "192.0.2.9" not in str(shown)
    cloud.api.get("/images/golden", expect=404)


def silent(node):
    raise rescued_disk.SilentError


def test_a_node_that_stays_in_rescue_can_be_unrescued(cloud, server, served):
    server.faults["end_rescue"] = "The BMC cannot be reached."
    cloud.act("capture", image="golden")

    shown = ended(cloud)
    assert (shown["state"], shown["capture"]["version"]) == ("failed", 1)
    cloud.act("unrescue")
    cloud.reach("running")


def test_deleting_the_instance_ends_the_import(cloud, server, served):
    begun(cloud)
    cloud.api.delete("/instances/web", expect=202)
    cloud.settle()
    assert ImageImport.objects.get().error_code == "instance-deleted"


def test_the_rescue_system_serves_only_the_holder_of_its_token(cloud, server, served):
    found = rescued_disk.find(server.node, "")
    found.token = "another"
    with pytest.raises(rescued_disk.UnreadableError, match="does not know"):
        found.read(0, 512)


def test_a_disk_that_is_not_whole_plain_and_at_rest_is_refused(site):
    site.fleet.add()
    server = site.streaming()
    assert site.act("capture", expect=409, image="golden")["code"] == "needs-vmm"

    server.report("devirtualizing")
    server.report("bare-metal")
    site.settle()
    assert "stop or rescue it first" in site.act("capture", expect=409, image="golden")["detail"]

    site.fleet.add(hardware_has={"tpm": True})
    site.streaming("sealed", encrypt=True)
    assert site.act("capture", "sealed", expect=409, image="golden")["code"] == "encrypted"
