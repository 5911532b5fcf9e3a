"""Intel VT-x, IDE and the e1000, under Bochs. A boot takes minutes, so there is only one."""

import pytest
from outside import tiny
from outside.site import HELD, small

from falsework_lab.node import bochs
from falsework_lab.shell import Shell
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

PATIENCE = 3000
COUNT_CARDS = "cat /sys/bus/pci/devices/*/device | grep -c 0x100e"


def wait_for_guest(server):
    """A VMM that has stopped says so at once, and then nothing more happens."""

    def has_started():
        assert "has stopped" not in server.console
        assert server.record["state"] != "failed", server.record["error"]
        return "login:" in server.console

    wait_for("the guest to start", has_started, PATIENCE, interval=5)
    Shell(server.node.shell_socket).wait(PATIENCE)


def test_tiny_streams_onto_ide_and_the_vmm_leaves_by_vmxoff(site):
    hardware = small(256, "ide", intel=True, nic="e1000", cpus=2)
    server = site.deploy(site.add_node(hardware), "--method", "stream", *HELD)
    wait_for_guest(server)
    node, boot_id = server.node, server.boot_id()

    assert bochs.vmx(node) == [True, True]
    assert server.record["phase"] == "streaming"
    assert server.disk.unfilled_share(server.image) > 0.1
    assert server.sh(COUNT_CARDS) == "1"
    written = tiny.write_file(server, "/root/early")
    assert not server.disk.has_partition_table()

    server.release_fill()
    wait_for("the fill", lambda: server.record["phase"] == "bare-metal", PATIENCE, interval=5)
    wait_for("VMXOFF", lambda: not any(bochs.vmx(node)), PATIENCE, interval=5)

    progress = server.wait_until("bare-metal")["progress"]
    assert progress["filled_bytes"] == progress["total_bytes"] == server.image.size
    assert progress["demand_reads"] > 0
    assert server.boot_id() == boot_id
    written |= tiny.write_file(server, "/root/late")
    assert server.sh(f"echo 1 >/sys/bus/pci/rescan; {COUNT_CARDS}") == "2"
    # What libata says when it must recover.
    assert "exception Emask" not in server.sh("dmesg")
    tiny.check_disk(server, written)
    assert bochs.vmx(node) == [False, False]
