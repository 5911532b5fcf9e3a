"""The `falsework-lab` command, as a user runs it."""

import json
import os
import shlex
import socket
import subprocess
from pathlib import Path

import pytest
from outside import processes
from outside.disks import MIB, RawDisk

from falsework_lab import programs, supervisor
from falsework_lab.plan import Plan


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "a lab, with an awkward name"


@pytest.fixture
def command(folder):
    def run(*words, status=0):
        done = subprocess.run(
            [programs.find("falsework-lab"), *map(str, words)],
            env={**os.environ, "FALSEWORK_LAB_DIR": str(folder), "COLUMNS": "200"},
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done

    yield run
    run("down")


def is_alive(entry):
    try:
        return "State:\tZ" not in (entry / "status").read_text()
    except OSError:
        return False


def test_up_gives_available_nodes_and_down_leaves_nothing(command, folder):
    interfaces = sorted(Path("/sys/class/net").iterdir())
    command("up", "--nodes", 2, "--disk-size", "64M", "--link", "100mbit")

    exports = dict(
        shlex.split(line)[1].split("=", 1) for line in command("env").stdout.splitlines()
    )
    nodes = json.loads(programs.run("falsework", "node", "list", "--json", env=exports))
    assert [node["state"] for node in nodes] == ["available"] * 2
    disk = RawDisk(Path(json.loads(command("show", "node-2", "--json").stdout)["disk"]))
    assert (disk.size, disk.unfilled_share(disk)) == (64 * MIB, 1)
    assert "already up" in command("up", status=1).stderr
    assert "no service named" in command("fault", "kill", "nothing", status=1).stderr
    assert "no instance named" in command("run", "nobody", "--", "true", status=255).stderr
    assert command("exec", "--", "ip", "route", "show", "default").stdout == ""
    command("fault", "power-cut", "node-1")
    plan = Plan.load(folder)
    started = processes.beside(supervisor.first_process(plan), "cmdline")
    assert any("qemu" in line for line in started.values())

    command("down")

    assert list(filter(is_alive, started)) == []
    assert not folder.exists()
    assert not plan.socket_folder.exists()
    assert sorted(Path("/sys/class/net").iterdir()) == interfaces


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("up", "--disk-size", "large"), "not a size"),
        (("up", "--link", "100"), "not a rate"),
        (("up", "--sector", "4096"), "needs NVMe"),
        (("image", "windows", "--output", "x"), "no image named"),
        (("bench", "nothing"), "no benchmark named"),
        (("bench", "copy", "--size", "nodes=2"), "no size named nodes. It has rounds"),
        (("bench", "copy", "--size", "rounds=0"), "Write rounds=3"),
        (("env",), "No lab is in"),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(command, folder, words, cause):
    assert cause in command(*words, status=1).stderr
    assert not folder.exists()


def test_a_port_that_is_taken_is_named_and_leaves_no_folder(command, folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"cannot listen on port {port}" in command("up", "--port", port, status=1).stderr
    assert not folder.exists()


def test_a_users_files_are_never_taken_for_the_labs(command, folder):
    (folder / "logs").mkdir(parents=True)
    (folder / "logs/diary").write_text("mine")

    assert "in the way" in command("up", status=1).stderr
    command("down")

    assert (folder / "logs/diary").read_text() == "mine"
