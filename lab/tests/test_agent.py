"""What Ironic's own agent does: servers and images that the VMM cannot serve, and rescue."""

import os

import pytest
from outside import bios, tiny
from outside.site import small

from falsework_lab import programs
from falsework_lab.waiting import wait_for

AGENT_DEADLINE = 3600
MARKER = "a-tenants-marker"
PASSWORD = "a long rescue password"

pytestmark = [pytest.mark.long, pytest.mark.timeout(3 * AGENT_DEADLINE)]


def roomy(**hardware):
    """The agent's system is held in memory."""
    return small(**{"memory_mib": 1536, **hardware})


def wait_for_state(site, noun, name, state):
    def reached():
        record = site.lab.api.get(noun, name)
        assert record["state"] != "failed", record["error"]
        return record if record["state"] == state else None

    return wait_for(f"{name} to be {state}", reached, AGENT_DEADLINE, interval=2)


def test_a_megaraid_node_from_enrolment_to_release(site, tmp_path):
    # The emulated card has no UEFI driver, so only a BIOS image can boot from it.
    node = site.lab.rack(roomy(controller="megaraid", disk_mib=256))
    site.lab.api.post("nodes", json=site.lab.enrolment(node))
    site.lab.api.post("nodes", node.name, "commission", json={})

    (disk,) = wait_for_state(site, "nodes", node.name, "available")["inventory"]["disks"]
    assert disk["size_bytes"] == node.hardware.disks[0].size_bytes
    assert "no driver" in disk["unsupported"]
    assert b"stale data" not in node.disk_file().read_bytes()

    server = site.deploy(node, image=bios.image(tmp_path))
    record = wait_for_state(site, "instances", server.name, "running")
    assert record["method"] == "direct"
    assert record["method_reason"]
    assert "megaraid_sas" in server.sh("cat /proc/modules")
    server.sh("modprobe -a vfat nls_cp437 nls_ascii nls_utf8")
    server.sh("mount -t vfat -o ro $(findfs LABEL=config-2) /mnt")
    assert server.name in server.sh("cat /mnt/openstack/latest/meta_data.json")
    server.sh(f"echo {MARKER} >/root/marker; sync")
    assert MARKER.encode() in node.disk_file().read_bytes()

    site.lab.falsework("instance", "delete", server.name)
    wait_for_state(site, "nodes", node.name, "erasing")
    wait_for_state(site, "nodes", node.name, "available")
    assert MARKER.encode() not in node.disk_file().read_bytes()


def test_rescue_reaches_the_disk_at_the_instances_address_and_returns_it_whole(site, tmp_path):
    server = site.deploy(site.add_node(roomy()))
    server.wait_until("running")
    written = tiny.write_file(server, "/root/kept")
    address = server.wait_until("bare-metal")["addresses"][0]["address"]
    server.power_off()

    site.lab.api.post("instances", server.name, "rescue", json={"password": PASSWORD})
    wait_for_state(site, "instances", server.name, "rescued")
    wait_for("the rescue login", lambda: "Log in as rescue" in server.console, AGENT_DEADLINE)

    askpass = tmp_path / "askpass"
    askpass.write_text(f"#!/bin/sh\necho '{PASSWORD}'\n")
    askpass.chmod(0o700)
    mend = "sudo -S sh -c 'mount LABEL=root /mnt && echo mended >/mnt/root/note && umount /mnt'"
    options = ("-F/dev/null", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null")
    programs.run(
        *site.lab.inside("ssh", *options, f"rescue@{address}", mend),
        stdin=f"{PASSWORD}\n",
        env={**os.environ, "SSH_ASKPASS": str(askpass), "SSH_ASKPASS_REQUIRE": "force"},
    )

    site.lab.falsework("instance", "unrescue", server.name)
    wait_for_state(site, "instances", server.name, "running")
    assert server.sh("cat /root/note") == "mended"
    assert tiny.read_files(server, written) == written
