"""The commands that adopt, convert and recover a server, against a real control plane."""

import json
import stat
import subprocess

import pytest

from falsework.recovery.header import find_cryptsetup
from falsework_control.keys.models import VolumeKey
from harness.fleet import MIB

JOURNAL = {"offset": 20480, "length": 256 << 10}


@pytest.fixture
def kit(tmp_path):
    return tmp_path / "kit"


def report(machine, stage, **figures):
    identity = {"id": machine.server.orders["conversion"]["id"], "journal": JOURNAL}
    progress = {"converted_bytes": MIB, "total_bytes": 4 * MIB, "bytes_per_second": 0, **figures}
    return machine.server.send("reports", kind="conversion", stage=stage, **identity, **progress)


def settle(machine):
    for stage in ("converted", "settled"):
        report(machine, stage)


def restart(site, machine):
    site.settle(until=lambda: machine.server.is_starting_vmm)
    machine.boot().ask()
    report(machine, "converting")
    site.settle()


def key_in_header(kit):
    dump = [find_cryptsetup(), "luksDump", "--batch-mode", "--disable-locks", "--dump-volume-key"]
    output = subprocess.check_output([*dump, "--key-file=key", "header.img"], cwd=kit, text=True)
    return bytes.fromhex(output.partition("MK dump:")[2])


def test_a_server_from_adoption_to_encrypted_and_back(falsework, site, kit):
    machine = site.add(state="enrolled", power="on")
    machine.server.on, machine.server.boots = True, "disk"
    adopted = falsework("instance", "adopt", "web", "--node", "node-1")
    assert adopted.stdout == "web is running (bare-metal) on node node-1.\n"
    wait = ("instance", "wait", "web", "--timeout", 0, "--until")
    take_kit = ("instance", "recovery-kit", "web", "--output", kit)
    assert "web is not being encrypted." in falsework(*wait, "encrypted", status=1).stderr
    assert "web is not encrypted." in falsework(*take_kit, status=1).stderr
    assert not kit.exists()

    falsework("instance", "encrypt", "web")
    restart(site, machine)
    assert "20% converted" in falsework(*wait, "encrypted", status=1).stderr
    assert "no header yet" in falsework(*take_kit).stdout
    assert [file.name for file in kit.iterdir()] == ["kit.json"]
    assert json.loads((kit / "kit.json").read_text())["conversion"]["journal"] == JOURNAL

    settle(machine)
    assert "(encrypted)" in falsework(*wait, "encrypted").stdout
    assert "web stays encrypted." in falsework(*wait, "bare-metal", status=1).stderr
    assert falsework(*take_kit, "--json")["files"] == ["header.img", "key", "kit.json"]
    assert key_in_header(kit) == machine.unwrap(machine.server.orders["conversion"]["new_key"])
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o77 for path in (kit, *kit.iterdir()))
    assert "at rest on bare metal" in falsework("instance", "disown", "web", status=1).stderr

    late = falsework("instance", "decrypt", "web", "--wait", "--timeout", 0, status=1)
    assert "web is not bare-metal after 0 s" in late.stderr
    restart(site, machine)
    settle(machine)
    machine.server.report("bare-metal")
    site.settle()
    falsework(*wait, "bare-metal")
    assert falsework("instance", "disown", "web").stdout == "web is disowned.\n"
    assert not VolumeKey.objects.exists()


def test_a_change_of_key_takes_the_header_away_and_never_a_key(falsework, site, kit):
    machine = site.encrypted()
    take_kit = ("instance", "recovery-kit", "web", "--output", kit, "--json")
    falsework(*take_kit)
    assert key_in_header(kit) == machine.key

    late = falsework("instance", "rekey", "web", "--wait", "--timeout", 0, status=1)
    assert "web is not encrypted after 0 s" in late.stderr
    assert falsework(*take_kit)["files"] == ["kit.json"]
    both = (kit / "kit.json").read_text()
    assert json.loads(both)["key"] == machine.key.hex()

    restart(site, machine)
    settle(machine)
    assert "holds a kit with another key" in falsework(*take_kit, status=1).stderr
    assert (kit / "kit.json").read_text() == both


def test_a_kit_is_for_admins_and_is_audited(falsework, site, member, kit):
    site.encrypted()
    take_kit = ("instance", "recovery-kit", "web", "--output", kit)

    assert "admin" in falsework(*take_kit, token=member.token, status=1).stderr
    assert not kit.exists()
    falsework(*take_kit, token=site.api.token)
    assert "take_recovery_kit" in falsework("audit", "list").stdout


def test_a_conversion_is_paced_paused_and_resumed(falsework, site):
    machine = site.encrypted()
    falsework("instance", "rekey", "web", "--force")
    restart(site, machine)

    def moderate(*options):
        falsework("instance", "moderate", "web", *options)
        return tuple(report(machine, "converting")["moderation"].values())

    assert moderate("--rate", "2M/s", "--cpu", 40) == (2 * MIB, 40)
    assert moderate("--pause") == (0, 40)
    assert moderate("--resume") == (2 * MIB, 40)
    assert moderate("--rate", "unlimited") == (None, 40)
    assert "cpu_percent" in falsework("instance", "moderate", "web", "--cpu", 0, status=1).stderr


def test_a_rollouts_preview_names_the_nic_that_is_lost(falsework, site):
    site.add(state="enrolled", power="on")
    falsework("instance", "adopt", "web", "--node", "node-1")
    create = ("rollout", "create", "up", "--action", "encrypt", "--all", "--gate", "none")
    preview = falsework(*create, "--dry-run")
    assert "loses the NIC 52:54:00:00:01:00" in preview.stdout
