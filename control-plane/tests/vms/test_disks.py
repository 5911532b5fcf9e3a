"""Snapshots and moves. The workflows interrupt them."""

from datetime import timedelta

import pytest
from django.utils import timezone

from falsework_control.hosts import volumes
from falsework_control.hosts.models import Volume
from falsework_control.images import collection
from falsework_control.instances.models import Instance
from falsework_control.instances.vms import draining, snapshots
from harness import branches, views
from harness.store import exported


def take(vms, name="monday"):
    vms.api.post("/snapshots", {"name": name, "instance": "web"}, expect=202)
    vms.until(lambda: vms.show()["state"] != "snapshotting")
    return vms.api.get(f"/snapshots/{name}").json()


def test_a_snapshot_outlasts_its_vm_and_a_collection(vms, disks):
    vms.add_host()
    vms.running()
    vms.write(disks[1])
    assert take(vms)["state"] == "ready"
    vms.api.delete("/images/other-1", expect=204)
    vms.api.delete("/instances/web", expect=202)
    vms.reach(None)
    collection.run()

    vms.running("clone", snapshot="monday")
    assert vms.content("clone") == disks[1]
    vms.api.delete("/snapshots/monday", expect=204)
    assert collection.run() == 0
    assert exported(vms.api, "debian")


def test_a_root_that_the_store_lacks_does_not_land_and_is_asked_for_again(vms, disks):
    host = vms.add_host()
    vms.running()
    vms.write("f" * 64)
    vms.api.post("/snapshots", {"name": "monday", "instance": "web"}, expect=202)
    vms.until(lambda: host.orders["volumes"][0]["attempt"] == 2)
    assert (Volume.objects.get().root, vms.show()["state"]) == (disks[0], "snapshotting")
    vms.api.delete("/snapshots/monday", expect=409)


def test_views_are_taken_while_the_guest_stands_still_and_go_back_with_the_disk(vms, admin, disks):
    host = vms.add_host()
    for name, kind in (("own", "private"), ("team", "shared")):
        branches.create(admin, name, kind=kind)
        branches.put(admin, name, "/word", b"monday")
    views.view(admin, "www", "own / read-write", "team /team read-write")
    vms.running(views=[{"view": "www"}])

    def word(branch):
        return admin.get(f"/branches/{branch}/content", path="/word").getvalue()

    admin.post("/snapshots", {"name": "monday", "instance": "web"}, expect=202)
    vms.until(lambda: host.orders["volumes"][0]["seal"])
    assert host.orders["machines"][0]["power"] == "paused"
    vms.reach("running")
    assert host.orders["machines"][0]["power"] == "on"
    vms.write(disks[1])
    for name in ("own", "team"):
        branches.put(admin, name, "/word", b"tuesday")

    clone = vms.running("clone", snapshot="monday")["vm"]["views"][0]
    forked = admin.get(f"/views/{clone['view']}").json()["attachments"]
    assert (clone["tag"], [word(one["branch"]) for one in forked]) == (
        "www",
        [b"monday", b"tuesday"],
    )

    vms.act("roll-back", snapshot="monday", expect=409)
    vms.act("stop")
    vms.reach("stopped")
    vms.act("roll-back", snapshot="monday")
    assert vms.reach("stopped")["error"] is None
    assert (vms.content(), word("own"), word("team")) == (disks[0], b"monday", b"tuesday")


def test_a_move_that_runs_out_of_time_gives_the_disk_back(vms, disks):
    old, _ = vms.add_host(), vms.add_host()
    vms.running()
    vms.act("move", disk_host="host-2")
    vms.until(lambda: old.orders["volumes"][0]["is_closed"])
    vms.hosts.remove(old)
    Instance.objects.update(work_began_at=timezone.now() - timedelta(days=1))
    vm = vms.reach("running")

    assert (vm["error"]["code"], vm["vm"]["disk_host"]) == ("timed-out", "host-1")
    assert not old.sync()["volumes"][0]["is_closed"]
    assert old.orders["discard"] == []
    assert vms.operator.get("/hosts/host-2").json()["load"]["disk_bytes"] == 0


@pytest.mark.parametrize(
    ("wish", "code"),
    [
        ({"host": "host-1"}, "already-there"),
        ({"disk_host": "host-2"}, "no-capacity"),
        ({}, "no-capacity"),
    ],
)
def test_a_move_that_cannot_be_made_is_refused(vms, wish, code):
    vms.add_host()
    vms.add_host(hardware={"free_disk_bytes": 0})
    vms.running()
    assert vms.act("move", expect=409, **wish)["code"] == code


def test_a_drain_moves_vms_and_disks_once_there_is_room(vms, operator, admin):
    old = vms.add_host()
    vms.running("whole")
    operator.patch("/hosts/host-1", {"draining": True}, expect=200)
    for _ in range(2):
        draining.drain()
    stays = [one for one in admin.items("/instances/whole/timeline") if "stays" in one["type"]]
    assert ["No host can take it" in one["message"] for one in stays] == [True]

    new = vms.add_host()
    operator.patch("/hosts/host-1", {"draining": False}, expect=200)
    vms.running("far", host="host-2", disk_host="host-1", api=operator)
    operator.patch("/hosts/host-1", {"draining": True}, expect=200)
    vms.jobs.append(draining.drain)
    vms.until(lambda: not old.orders["volumes"])

    for name in ("whole", "far"):
        vm = vms.reach("running", name)["vm"]
        assert (vm["host"], vm["disk_host"]) == ("host-2", "host-2")
    assert sorted(one["start"] for one in new.orders["machines"]) == [1, 2]


@pytest.mark.parametrize("one_gives_up", [False, True])
def test_services_and_their_clients_leave_together_or_not_at_all(
    vms, operator, admin, one_gives_up
):
    vms.add_host()
    for name, kind in (("net", "network"), ("files", "file")):
        admin.post("/services", {"name": name, "kind": kind}, expect=201)
    views.view(admin, "www", "none / volatile")
    vms.running("both", network_service="net", views=[{"view": "www", "service": "files"}])
    slow = vms.running("slow", network_service="net")
    vms.add_host()
    assert vms.act("move", "both", expect=409)["code"] == "uses-service"
    vms.hosts[0].said[slow["id"]] = {"state": "running"}
    operator.patch("/hosts/host-1", {"draining": True}, expect=200)
    vms.jobs.append(draining.drain)
    vms.until(lambda: Instance.objects.filter(errand__is_ready=True).exists())
    assert {one["host"] for one in admin.items("/services")} == {"host-1"}

    if one_gives_up:
        operator.patch("/hosts/host-1", {"draining": False}, expect=200)
        Instance.objects.filter(name="slow").update(
            work_began_at=timezone.now() - timedelta(days=1)
        )
        vms.until(lambda: vms.show("slow")["state"] != "moving")
    vms.hosts[0].said.clear()

    places = {vms.reach("running", name)["vm"]["host"] for name in ("both", "slow")}
    places |= {one["host"] for one in admin.items("/services")}
    assert places == {"host-1" if one_gives_up else "host-2"}
    assert sorted(one["load"]["machines"] for one in operator.items("/hosts")) == [0, 4]


def test_a_move_to_a_host_that_falls_silent_is_given_up(vms):
    old, new = vms.add_host(), vms.add_host()
    vms.running()
    vms.act("move")
    vms.until(lambda: old.orders["volumes"][0]["is_closed"])
    vms.hosts.remove(new)
    new.fall_silent()
    assert vms.reach("running")["vm"]["disk_host"] == "host-1"
    assert (old.orders["discard"], old.orders["volumes"][0]["is_closed"]) == ([], False)


def test_a_guest_does_not_stand_still_for_long(vms, admin, monkeypatch):
    host = vms.add_host()
    views.view(admin, "www", "none / volatile")
    vm = vms.running(views=[{"view": "www"}])
    host.said[vm["id"]] = {"state": "running"}
    monkeypatch.setattr(snapshots, "LONGEST_PAUSE", timedelta())
    assert take(vms)["error"] == "The guest stood still for too long."
    assert host.sync()["machines"][0]["power"] == "on"


def test_an_older_database_keeps_the_roots_that_hosts_read_from(vms, disks):
    host = vms.add_host()
    vms.running()
    [known] = host.orders["volumes"]
    host.orders["volumes"] = [known | {"root": disks[1]}, known | {"id": host.id, "root": disks[2]}]
    assert host.sync()["volumes"][0]["root"] == disks[1]
    assert set(volumes.roots()) == set(disks[1:])
