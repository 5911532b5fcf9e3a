"""Commissioning, release and BMC faults, judged by the raw disks and the UEFI variables."""

import pytest
from outside.disks import MIB
from outside.server import DEADLINE
from outside.site import HELD, small
from virt.firmware.efi.devpath import DevicePath
from virt.firmware.varstore.edk2 import Edk2VarStore

from falsework_lab.node.firmware import Override
from falsework_lab.node.hardware import Disk
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

TWO_DISKS = (Disk(size_bytes=256 * MIB), Disk(size_bytes=64 * MIB, controller="nvme"))
MARKER = "a-tenants-secret"
PATIENTLY = ("--timeout", str(DEADLINE))


def contents(node):
    return [node.disk_file(index).read_bytes() for index in range(len(node.hardware.disks))]


def boot_entries(node):
    variables = Edk2VarStore(str(node.uefi_variables)).get_varlist()
    numbered = (name for name in variables if name.startswith("Boot0"))
    return b"".join(variables[name].data for name in numbered)


def leave_boot_entry(node, title):
    """As an installer would: a file on a GPT partition (UEFI 2.10, section 10.3.5.1)."""
    store = Edk2VarStore(str(node.uefi_variables))
    variables = store.get_varlist()
    partition = b"\x04\x01\x2a\x00\x01" + bytes(19) + b"G" * 16 + b"\x02\x02"
    variables.set_boot_entry(0x77, title, DevicePath(partition + b"\x7f\xff\x04\x00"))
    store.write_varstore(str(node.uefi_variables), variables)


def test_commissioning_finds_the_hardware_and_erases_it(site):
    node = site.lab.rack(small(cpus=2, disks=TWO_DISKS, svm=False))
    site.lab.api.post("nodes", json=site.lab.enrolment(node))
    before = contents(node)
    site.lab.falsework("node", "wait", node.name, "--until", "enrolled", *PATIENTLY)
    assert (site.lab.centre.is_on(node.name), contents(node) == before) == (False, True)

    found = site.lab.falsework("node", "commission", node.name, "--wait", *PATIENTLY)

    disks = {(d["serial"], d["size_bytes"], d["controller"]) for d in found["inventory"]["disks"]}
    assert disks == {
        (node.disk_serial(index), disk.size_bytes, disk.controller)
        for index, disk in enumerate(TWO_DISKS)
    }
    assert (found["cpu_count"], sorted(found["macs"])) == (2, [node.mac(0), node.mac(1)])
    assert 480 * MIB < found["memory_bytes"] <= 512 * MIB
    assert not found["vmm_supported"]
    assert "SVM" in found["vmm_unsupported"]
    assert not any(disk.strip(b"\0") for disk in contents(node))
    assert not site.lab.centre.is_on(node.name)


def test_release_leaves_nothing_of_a_tenant_on_either_disk(site):
    node = site.add_node(small(disks=TWO_DISKS))
    server = site.deploy(node)
    server.wait_until("bare-metal")
    server.sh(f"yes {MARKER} | head -c 1000000 >/secret; sync")
    for device, disk in zip(("sda", "nvme0n1"), TWO_DISKS, strict=True):
        sectors = disk.size_bytes // 512
        for sector in (0, sectors * 3 // 4, sectors - 1):
            server.sh(f"echo {MARKER} | dd of=/dev/{device} seek={sector} conv=sync,fsync")
    server.power_off()
    leave_boot_entry(node, "tenant")
    assert all(disk.count(MARKER.encode()) >= 3 for disk in contents(node))
    assert "tenant".encode("utf-16-le") in boot_entries(node)

    site.lab.falsework("instance", "delete", server.name)
    site.lab.falsework("node", "wait", node.name, *PATIENTLY)

    assert not any(MARKER.encode() in disk for disk in contents(node))
    assert "tenant".encode("utf-16-le") not in boot_entries(node)


def test_a_deployment_outlasts_a_bmc_that_is_away_and_then_forgets_its_override(site):
    node, centre = site.add_node(small()), site.lab.centre
    site.stop("bmc")
    server = site.deploy(node, *HELD)
    wait_for("the cause", lambda: "BMC" in site.lab.api.get("nodes", node.name)["error"], DEADLINE)
    site.start("bmc")
    server.wait_until("running")
    server.sh("echo kept >/kept; sync")

    centre.set_override(node.name, Override())
    wait_for("the override", lambda: centre.override(node.name).target == "Pxe", DEADLINE)

    server.reboot()
    assert server.sh("cat /kept") == "kept"
