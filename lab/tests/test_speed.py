"""What shortens a deployment, on real guests: standby, profiles, leftovers and multicast."""

import json
import time

import pytest
from outside import tiny
from outside.site import HELD, imported, small

from falsework_lab import images, services
from falsework_lab.vm import Vm
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

STANDBY_SECONDS = 35 * 60


def stand_by(site, node):
    site.lab.api.patch("nodes", node.name, json={"tags": [node.name]})
    site.lab.falsework("flavor", "create", node.name, "--node-tag", node.name, "--standby", "1")
    wait_for("standby", lambda: site.lab.api.get("nodes", node.name)["standby"] == "ready", 900)


def claim(site, node):
    """The instance, once it has started with no pass through firmware."""
    powered_on_at = site.lab.centre.powered_on_at(node.name)
    server = site.deploy(node, *HELD)
    server.wait_until("running")
    server.sh("true")
    assert server.svm() == [True]
    assert site.lab.centre.powered_on_at(node.name) == powered_on_at
    assert server.console.count("Falsework: VMM ") == 1
    return server


def finish(server):
    server.release_fill()
    progress = server.wait_until("bare-metal")["progress"]
    server.wait_for_svm_off()
    return progress


def is_profiled(lab, name):
    events = lab.api.list("instances", name, "timeline")
    return any(event["type"] == "instance.profiled" for event in events)


@pytest.mark.timeout(3600 + STANDBY_SECONDS)
def test_a_standby_node_is_claimed_after_35_minutes_and_a_restart_of_ironic(site):
    node = site.add_node(small())
    stand_by(site, node)
    time.sleep(STANDBY_SECONDS)
    site.lab.centre.kill_service("ironic")
    site.lab.wait_for_services()

    server = claim(site, node)
    written = tiny.write_file(server, "/root/early")
    finish(server)
    tiny.check_disk(server, written)


def test_a_reinstall_keeps_what_is_unchanged_and_nothing_of_the_tenants(site):
    server = site.deploy(site.add_node(small()), *HELD)
    server.wait_until("running")
    tiny.patch_file(server, "/usr/bin/fio")
    tiny.write_file(server, "/root/old")
    first = finish(server)
    assert is_profiled(site.lab, server.name)

    server.falsework("reinstall", "--force")
    second = server.wait_until("bare-metal")["progress"]

    fetched = second["demand_bytes"] + second["background_bytes"]
    assert fetched < (first["demand_bytes"] + first["background_bytes"]) / 4 < second["kept_bytes"]
    tiny.check_disk(server, {})


def test_two_guests_share_one_copy(site, tmp_path):
    # An image of its own, which is public.
    (file := tmp_path / "public.raw").symlink_to(images.image("tiny"))
    site.lab.api.patch("images", imported(site.lab, file), json={"visibility": "public"})
    servers = [site.deploy(site.add_node(small()), *HELD, image=file) for _ in range(2)]
    written = [tiny.write_file(server, "/root/early") for server in servers]
    for server in servers:
        # Slow enough for each to hear of its new limit before the other is done.
        site.lab.centre.limit_link(server.node.name, 10_000_000)
    site.lab.centre.lose_frames(1)

    for server in servers:
        site.lab.api.patch("instances", server.name, json={"fill_bytes_per_second": None})
    reports = [server.wait_until("bare-metal")["progress"] for server in servers]

    overheard = sum(report["multicast_bytes"] for report in reports)
    assert overheard > min(report["background_bytes"] for report in reports) / 3
    for server, files in zip(servers, written, strict=True):
        server.wait_for_svm_off()
        tiny.check_disk(server, files)


def test_what_one_vm_read_is_fetched_ahead_for_the_next_on_another_host(own_site):
    lab = own_site(vm_hosts=2, only=services.FOR_VMS).lab
    file, size = images.image("tiny"), 64 << 10
    options = ("--image", imported(lab, file), "--host")
    # The second never reads these.
    Vm.create(lab, "first", *options, "host1").sh("find /usr /lib/ -type f | xargs cat >/dev/null")
    wait_for("its profile", lambda: is_profiled(lab, "first"), timeout=120)

    second, host = Vm.create(lab, "second", *options, "host2"), lab.plan.state("host2")
    second.sh("true")

    (given,) = host.glob("volumes/*/given-profile.json")
    disk, runs = file.read_bytes(), json.loads(given.read_text())["runs"]
    chunks = {
        disk[at * size : (at + 1) * size] for first, n in runs for at in range(first, first + n)
    }
    # Neither holes nor the volume's end, which lies past the image, are fetched.
    chunks -= {bytes(size), b""}
    assert any(b"fio-" in chunk for chunk in chunks)

    def is_cached():
        return chunks <= {it.read_bytes() for it in host.glob("cache/**/*") if it.is_file()}

    wait_for("the profile's chunks", is_cached, timeout=60)
