"""The encryption playbook over three adopted servers, while a browser follows the rollout."""

import json

import pytest
from outside import belongings, tiny
from outside.ansible import Ansible
from outside.browser import visiting
from outside.disks import MIB
from outside.server import DEADLINE
from outside.site import small
from playwright.sync_api import expect

from falsework_lab import images
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

MARKER = b"a-tenants-secret"
# The user's own tasks.
NOTE = """
- shell: echo STEP {{ inventory_hostname }} >>~/notes
  delegate_to: localhost
"""


def fleet_with_secrets(site):
    """Three servers whose disks are as small as their image, in order of name."""
    hardware = small(disk_mib=images.image("tiny").stat().st_size // MIB, tpm=True)
    servers = [site.boot_plainly(hardware) for _ in range(3)]
    for server in servers:
        site.adopt(server)
    for server in servers:
        server.sh(f"yes {MARKER.decode()} | head -c 100000 >/root/secret; sync")
        assert server.disk.holds(MARKER)
    return sorted(servers, key=lambda server: server.name)


def test_the_playbook_encrypts_three_servers_in_waves(site, tmp_path):
    lab, name, ansible = site.lab, belongings.unique_name(), Ansible(site.lab, tmp_path)
    canary, *others = servers = fleet_with_secrets(site)
    secret = tiny.read_files(canary, ["/root/secret"])
    for server in servers:
        # Each conversion lasts until the test has seen it.
        server.falsework("moderate", "--pause")
    for step in ("drain", "health"):
        (tmp_path / f"{step}.yml").write_text(NOTE.replace("STEP", step))
    (tmp_path / "notes").touch()
    rollout = {"name": name, "selection": {"instances": [server.name for server in servers]}}
    rollout |= {"wave_size": 2, "gate": {"kind": "none"}, "timeout": 2 * DEADLINE}
    given = {"rollout": rollout, "drain_tasks": "drain.yml", "health_tasks": "health.yml"}
    playbook = "playbook", "falsework.cloud.encrypt_fleet", "-e", json.dumps(given)

    def notes():
        return [tuple(line.split()) for line in (tmp_path / "notes").read_text().splitlines()]

    def await_playbook(what, look):
        def is_there():
            assert process.poll() is None, ansible.output
            return look()

        wait_for(what, is_there, DEADLINE, interval=1)

    def shows(wave, state):
        for server in wave:
            expect(visitor.row(server.name)).to_contain_text(state)

    def follow(wave, waiting):
        """A wave is put back to work before its disks are done, and no other is drained."""
        for server in wave:
            server.wait_for_boundary(0)
        shows(wave, "converting")
        shows(waiting, "waiting")
        await_playbook("the health tasks", lambda: {("health", s.name) for s in wave} <= {*notes()})
        assert not {("drain", server.name) for server in waiting} & {*notes()}
        assert not any(server.record["encrypted"] for server in waiting)
        for server in wave:
            assert tiny.read_files(server, secret) == secret
            server.falsework("moderate", "--resume")
        shows(wave, "healthy")

    with visiting(lab) as visitor, ansible.start(*playbook) as process:
        await_playbook("the rollout", lambda: list(lab.api.list("rollouts", search=name)))
        visitor.visit(f"/rollouts/{name}")
        visitor.await_boots()
        shows([canary], "restarting")
        follow([canary], waiting=others)
        visitor.photograph("rollout-encrypt")
        follow(others, waiting=[])
        visitor.sees("finished")
        assert process.wait() == 0, ansible.output

    assert all(server.node.mac(0) in ansible.output for server in servers)
    assert [step for step, _ in notes()] == ["drain", "health", *["drain"] * 2, *["health"] * 2]
    for server in servers:
        assert server.record["phase"] == "encrypted"
        server.sh("mount -o remount,ro / && sync")
        assert not server.disk.holds(MARKER, b"EFI PART", bytes(512))
        clear = server.disk.decrypted(server.kit(tmp_path / server.name), tmp_path / "clear.raw")
        assert clear.files(tiny.ROOT) == server.image.files(tiny.ROOT) | secret
    assert ansible.changes(*playbook) == 0
    assert len(notes()) == 6
