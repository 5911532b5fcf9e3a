"""The `instance` and `flavor` commands, against a real server."""

import io
import threading
from urllib.parse import urlsplit

import pytest
from django.db import connection
from rich.console import Console

from falsework.errors import FalseworkError
from falsework.instances.board import Board
from falsework.quantities import parse_size
from falsework.shell import Shell
from falsework_control.instances import readiness
from falsework_control.instances.models import Instance
from harness.clients import Api
from harness.fleet import GIB, MIB

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl me"
CREATE = ("instance", "create", "web", "--image", "debian")


@pytest.fixture
def server(falsework, cloud):
    return cloud.fleet.add()


@pytest.fixture
def vmms(cloud, worker):
    """Nodes that boot by themselves."""
    stop = threading.Event()

    def run():
        while not stop.wait(0.1):
            cloud.fleet.start_vmms()
        connection.close()

    thread = threading.Thread(target=run)
    thread.start()
    yield
    stop.set()
    thread.join()


def test_an_instance_from_create_to_delete(falsework, server, vmms):
    created = falsework(*CREATE, "--wait")
    assert created.stdout == "web is running (streaming) on node node-1, at 192.0.2.1.\n"
    assert "web: running, streaming, 0% filled" in created.stderr
    late = falsework("instance", "wait", "web", "--until", "bare-metal", "--timeout", 0, status=1)
    assert "web is not bare-metal after 0 s; it is running, streaming." in late.stderr

    server.report("bare-metal")
    waited = falsework("instance", "wait", "web", "--until", "bare-metal", "--json")
    assert falsework("instance", "show", waited["id"], "--json")["phase"] == "bare-metal"
    assert "100%" in falsework("instance", "list").stdout
    assert "The VMM is gone" in falsework("instance", "timeline", "web").stdout
    assert "64.0 MiB" in falsework("instance", "samples", "web").stdout
    assert "(median)" in falsework("instance", "statistics").stdout
    assert falsework("instance", "stop", "web", "--wait", "--json")["state"] == "stopped"

    falsework("instance", "delete", "web")
    for _ in range(2):
        assert (
            falsework("instance", "wait", "web", "--until", "deleted").stdout == "web is deleted.\n"
        )
    assert falsework("instance", "list", "--json") == []


def test_a_wait_for_the_call_outlasts_the_start_of_the_os(falsework, cloud, server):
    wait = ("instance", "wait", "web", "--until", "call", "--timeout", 0)
    cloud.streaming()
    assert "web has not called its ready URL after 0 s" in falsework(*wait, status=1).stderr

    Api(prefix="").post(urlsplit(readiness.url(Instance.objects.get().deployment)).path, expect=204)

    assert falsework(*wait, "--json")["ready_at"]


def test_a_wait_ends_at_once_with_the_cause_of_a_failure(falsework, cloud, server):
    server.faults["boot_vmm"] = "The BMC cannot be reached."
    falsework(*CREATE)
    cloud.reach("failed")

    result = falsework("instance", "wait", "web", "--json", status=1)

    assert result.stdout == ""
    assert "did not boot the VMM. (The BMC cannot be reached.)" in result.stderr


def test_files_are_taken_as_people_save_them(falsework, server, tmp_path):
    keys, user_data = tmp_path / "keys.pub", tmp_path / "user-data"
    keys.write_text(f"# mine\r\n{KEY}\r\n\r\n", encoding="utf-16")
    putty = tmp_path / "putty.pub"
    armour = "---- {} SSH2 PUBLIC KEY ----\r\n"
    putty.write_text(f"{armour.format('BEGIN')}{KEY.split()[1]}\r\n{armour.format('END')}")
    user_data.write_bytes(b"#!/bin/sh\r\n\xff")

    result = falsework(*CREATE, "--ssh-key", keys, "--ssh-key", putty, "--user-data", user_data)

    assert "Windows line endings" in result.stderr
    stored = Instance.objects.get()
    assert list(stored.ssh_keys.values()) == [KEY, KEY.removesuffix(" me")]
    assert stored.user_data == user_data.read_bytes()


def test_a_private_key_is_never_sent(falsework, server, tmp_path):
    (tmp_path / "id").write_text("-----BEGIN OPENSSH PRIVATE KEY-----\n")
    assert "private key" in falsework(*CREATE, "--ssh-key", tmp_path / "id", status=1).stderr


def test_flavors_capacity_and_updates(falsework, server):
    falsework("flavor", "create", "big", "--memory", "64GiB", "--disk", "1TB")
    assert "of flavor big: 0" in falsework(*CREATE, "--flavor", "big", status=1).stderr

    falsework("flavor", "update", "big", "--memory", "2G", "--disk", "0")
    assert falsework("instance", "capacity", "--flavor", "big", "--json")["free_nodes"] == 1
    pace = ("--fill-rate", "1M/s", "--latency-bound", 50)
    [created] = falsework(*CREATE, "--count", 1, *pace, "--tag", "a", "--json")
    assert created["latency_bound_ms"] == 50
    assert (created["name"], created["fill_bytes_per_second"]) == ("web-1", MIB)

    update = ("instance", "update", "web-1", "--fill-rate", "unlimited", "--tag", "", "--json")
    assert falsework(*update).items() >= {"fill_bytes_per_second": None, "tags": []}.items()
    bounded = falsework("instance", "update", "web-1", "--latency-bound", 20, "--json")
    assert bounded["latency_bound_ms"] == 20


def test_a_terminal_shows_a_bar_the_figures_and_the_map(cloud):
    cloud.fleet.add()
    cloud.streaming().report("streaming", bytes_per_second=2 * MIB, demand_reads=1234, map="dgb0.")
    shell, screen = Shell(json=False, project=None), io.StringIO()
    shell.console = Console(file=screen, force_terminal=True, color_system=None, width=120)

    with Board(shell) as board:
        board.show(cloud.show())

    assert "1.0 MiB of 64.0 MiB, 2.0 MiB/s, 1,234 demand reads" in screen.getvalue()
    assert "█▓▒░·\n" in screen.getvalue()
    assert "node node-1, streaming after" in screen.getvalue()


def test_sizes():
    sizes = {"512": 512, "64G": 64 * GIB, "64 gib": 64 * GIB, "1.92TB": 1_920_000_000_000}
    assert {text: parse_size(text) for text in sizes} == sizes
    for text in ("", "-1", "1,5G", "1e9", "G"):
        with pytest.raises(FalseworkError, match="is not a size"):
            parse_size(text)
