"""From a request to bare metal, as the VMM and the tenant each see it."""

import base64
import json
import subprocess
from urllib.parse import urlsplit

import pytest

from falsework_control.frame import reconcilers
from falsework_control.instances import finishing
from falsework_control.instances.models import Deployment, Sample
from falsework_control.nodes.models import Export
from harness.clients import Api
from harness.fleet import GIB, MIB

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl me"


@pytest.fixture(autouse=True)
def server(cloud):
    return cloud.fleet.add()


@pytest.fixture
def drive_file(tmp_path):
    def read(orders, name):
        volume = tmp_path / "volume"
        patch = next(each for each in orders["overlay"] if each["offset"] > GIB)
        volume.write_bytes(base64.b64decode(patch["data"]))
        return subprocess.check_output(["mtype", "-i", volume, f"::openstack/latest/{name}"])

    return read


def test_the_phases_follow_the_reports_and_the_export_outlasts_the_switch(cloud, server):
    created = cloud.create()
    assert (created["state"], created["phase"]) == ("deploying", "initializing")
    assert (created["node"], created["method"]) == ("node-1", "stream")

    orders = cloud.booted().ask()
    assert (orders["fresh"], orders["filled"], orders["root"]) == (True, False, cloud.image.root)
    assert cloud.show()["state"] == "deploying"

    server.report("streaming", bytes_per_second=5, demand_reads=7, map="dbg0.")
    cloud.settle()
    shown = cloud.show()
    assert (shown["state"], shown["phase"]) == ("running", "streaming")
    assert shown["progress"].items() >= {"filled_bytes": MIB, "demand_reads": 7}.items()
    assert shown["progress"]["map"] == "dbg0."

    server.report("devirtualizing")
    cloud.settle()
    assert (cloud.show()["phase"], server.boots) == ("devirtualizing", "vmm")

    server.report("bare-metal")
    assert cloud.show()["phase"] == "devirtualizing"
    cloud.settle()
    phases = [phase["phase"] for phase in cloud.show()["phases"]]
    assert phases == ["initializing", "streaming", "devirtualizing", "bare-metal"]
    assert (server.boots, Export.objects.count()) == ("disk", 1)

    cloud.pass_time(minutes=11)
    reconcilers.sweep()
    cloud.settle()
    assert (Export.objects.count(), Deployment.objects.get().orders) == (0, None)
    assert cloud.events() == [
        "created",
        "deploying",
        "vmm-started",
        "running",
        "filled",
        "bare-metal",
    ]


def test_the_export_stays_while_the_boot_device_cannot_be_switched(cloud, server, operator):
    cloud.streaming()
    server.faults["boot_from_disk"] = "The BMC at 192.0.2.9 answered 500."
    server.report("bare-metal")
    cloud.settle(until=lambda: cloud.show()["warning"])
    cloud.pass_time(days=1)
    cloud.settle(until=lambda: server.calls["boot_from_disk"] > 3)

    shown = cloud.show()
    assert (shown["state"], shown["phase"]) == ("running", "devirtualizing")
    assert (shown["warning"]["code"], shown["warning"]["detail"]) == ("boot-device", None)
    assert "192.0.2.9" in operator.get("/instances/web").json()["warning"]["detail"]
    orders = server.ask()
    assert (orders["fresh"], orders["filled"]) == (False, True)

    server.faults.clear()
    cloud.settle()
    assert (cloud.show()["phase"], cloud.show()["warning"]) == ("bare-metal", None)
    assert cloud.events().count("warning") == 1


def test_orders_are_fresh_only_until_the_guest_is_started(cloud, server):
    cloud.create()
    first = cloud.booted().ask()
    assert server.ask() == first

    server.report("streaming")
    assert server.ask() == first | {"fresh": False}
    for action, state in (("reboot", "running"), ("stop", "stopped"), ("start", "running")):
        cloud.act(action)
        cloud.reach(state)
    assert server.orders == first | {"fresh": False}


def test_a_node_that_restarts_with_a_whole_disk_reaches_bare_metal(cloud, server):
    cloud.streaming().report("devirtualizing")
    server.switch(on=False)
    server.switch(on=True)

    assert cloud.reach("running")["phase"] == "bare-metal"
    assert (server.boots, len(server.fills)) == ("disk", 1)


def test_late_and_repeated_reports_move_nothing_back(cloud, server):
    cloud.streaming().report("devirtualizing")
    server.report("devirtualizing")
    server.report("streaming")

    shown = cloud.show()
    assert (shown["phase"], shown["progress"]["filled_bytes"]) == ("devirtualizing", 64 * MIB)
    assert cloud.events().count("filled") == 1


def test_a_report_without_orders_starts_nothing(cloud):
    cloud.create()
    cloud.booted().report("bare-metal")
    assert (cloud.show()["state"], cloud.show()["phase"]) == ("deploying", "initializing")


def test_a_disk_is_called_zeroed_once_after_each_erase(cloud, server):
    server.node.update(zeroed_disks=[server.node.root_disk_identity])
    assert cloud.streaming().orders["zeroed"]

    cloud.act("reinstall", force=True)
    cloud.reach("running")
    assert not server.orders["zeroed"]


def test_the_config_drive_has_the_name_keys_addresses_and_every_byte(cloud, server, drive_file):
    cloud.api.post("/ssh-keys", {"name": "laptop", "public_key": KEY}, expect=201)
    user_data = bytes(range(256)) + b"\r\n"
    created = cloud.create("Web_1", user_data_base64=base64.b64encode(user_data).decode())
    orders = cloud.booted("Web_1").ask()

    meta_data = json.loads(drive_file(orders, "meta_data.json"))
    assert (meta_data["hostname"], meta_data["uuid"]) == ("web-1", created["id"])
    assert meta_data["public_keys"] == {"laptop": KEY}
    assert drive_file(orders, "user_data") == user_data
    network_data = drive_file(orders, "network_data.json").decode()
    boot_nic, data_nic = (nic["mac"] for nic in server.inventory["nics"])
    assert created["addresses"][0]["address"] in network_data
    assert data_nic in network_data
    assert boot_nic not in network_data


def test_only_the_present_os_can_say_that_it_is_ready(cloud, server, drive_file):
    def ready_path():
        meta_data = json.loads(drive_file(server.orders, "meta_data.json"))
        return urlsplit(meta_data["meta"]["falsework_ready_url"]).path

    guest = Api(prefix="")
    cloud.streaming()
    old = ready_path()
    guest.post(old[:-1], expect=404)
    assert cloud.show()["ready_at"] is None
    guest.post(old, content=b"hostname=web", expect=204)
    guest.post(old, expect=204)
    assert cloud.show()["ready_at"]
    assert cloud.events().count("ready") == 1

    cloud.act("reinstall", force=True)
    cloud.reach("running")
    guest.post(old, expect=404)
    assert cloud.show()["ready_at"] is None
    guest.post(ready_path(), expect=204)


def test_the_fill_rate_changes_in_mid_stream(cloud, server):
    cloud.streaming(fill_bytes_per_second=MIB)
    assert server.orders["moderation"] == {"max_bytes_per_second": MIB, "latency_bound_us": 100_000}

    for changes, rate in [
        ({"tags": []}, MIB),
        *(({"fill_bytes_per_second": n}, n) for n in (GIB, None)),
    ]:
        cloud.api.patch("/instances/web", changes, expect=200)
        assert server.report("streaming")["moderation"]["max_bytes_per_second"] == rate


def test_the_latency_bound_changes_in_mid_stream(cloud, server):
    cloud.streaming()
    cloud.api.patch("/instances/web", {"latency_bound_ms": 0}, expect=422)
    cloud.api.patch("/instances/web", {"latency_bound_ms": 5}, expect=200)
    cloud.api.patch("/instances/web", {"latency_bound_ms": None}, expect=200)
    cloud.pass_time(seconds=1)

    receipt = server.report("streaming", guest_latency_us=7000, refused_frames=2)

    assert receipt["moderation"]["latency_bound_us"] == 5000
    assert cloud.show()["progress"]["refused_frames"] == 2
    assert cloud.api.items("/instances/web/samples")[-1]["guest_latency_us"] == 7000


def test_a_silent_vmm_earns_a_warning_until_it_reports(cloud, server):
    cloud.streaming()
    finishing.notice_silence()
    assert cloud.api.items("/instances", attention=True) == []

    cloud.pass_time(minutes=11)
    finishing.notice_silence()
    [shown] = cloud.api.items("/instances", attention=True)
    assert (shown["state"], shown["warning"]["code"]) == ("running", "vmm-silent")

    server.report("streaming")
    assert cloud.show()["warning"] is None


def test_samples_are_reports_and_thin_out_as_a_fill_ages(cloud, server):
    cloud.streaming()
    for rate in (10, 20):
        cloud.pass_time(seconds=1)
        server.report("streaming", bytes_per_second=rate, demand_latency_us=rate + 1)
    first, *later = cloud.api.items("/instances/web/samples")
    assert [(row["bytes_per_second"], row["demand_latency_us"]) for row in later] == [
        (10, 11),
        (20, 21),
    ]
    assert (
        len(cloud.api.items("/instances/web/samples", since=later[0]["reported_at"][:-1] + "999Z"))
        == 1
    )
    assert first["filled_bytes"] == MIB

    cloud.pass_time(days=1)
    for _ in range(5):
        server.report("streaming")
        cloud.pass_time(minutes=1)
    assert Sample.objects.count() == 4
    server.report("devirtualizing")
    assert cloud.api.items("/instances/web/samples")[-1]["filled_bytes"] == 64 * MIB


def test_statistics_outlive_instances_and_stay_in_their_project(cloud, server, outsider):
    cloud.create()
    cloud.pass_time(seconds=100)
    cloud.reach("running")
    cloud.act("reboot")
    cloud.reach("running")
    now = cloud.api.get("/instance-statistics", expect=200).json()
    assert (now["total"], now["states"]["running"], now["phases"]["streaming"]) == (1, 1, 1)

    cloud.api.delete("/instances/web")
    cloud.settle()
    days = cloud.api.get("/instance-statistics", days=3).json()["days"]
    [times] = [day["running"] for day in days if day["running"]]
    assert (len(days), times["count"]) == (3, 1)
    assert 100 <= times["median_seconds"] == times["p95_seconds"]
    assert not any(day["running"] for day in outsider.get("/instance-statistics").json()["days"])
