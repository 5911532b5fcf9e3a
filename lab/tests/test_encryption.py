"""Encrypted disks under `tiny`, judged from the raw disk, by cryptsetup, and from memory."""

import base64
import gzip
import json
import time

import pytest
from outside import keys, tiny
from outside.disks import MIB, STALE_SECTOR, RawDisk
from outside.server import DEADLINE
from outside.site import HELD, small

from falsework_lab.waiting import wait_for

MARKER = b"a-tenants-secret"
# Until the test lifts it.
SLOW = ("--rate", "4M")
# Longer than the shortest that the control plane notices.
OUTAGE_SECONDS = 35
# Long enough for every device to be suspended.
DOZE_SECONDS = 10
APIC_BASE, TOP_OF_MEMORY = 0x1B, 0xC001_001A
# The second byte of q35's PM1a control register, and what puts the machine in S3.
SLEEP_PORT, ENTER_S3 = 0x605, 0x24


def plant(server):
    server.sh(f"yes {MARKER.decode()} | head -c 1000000 >/root/secret; sync")
    return tiny.read_files(server, ["/root/secret"]) | tiny.write_file(server, "/root/noise")


def check_ciphertext(server, written, folder):
    """The raw disk shows nothing, and cryptsetup finds in it what the guest does."""
    server.sh("mount -o remount,ro / && sync")
    assert not server.disk.holds(MARKER, b"EFI PART", b"FALSEWORK", STALE_SECTOR, bytes(512))
    clear = server.disk.decrypted(server.kit(folder), folder / "clear.raw")
    assert server.sh("sha1sum /dev/sda").split()[0] == clear.digest()
    clear.check_ext4(tiny.ROOT)
    assert clear.files(tiny.ROOT) == server.image.files(tiny.ROOT) | written
    return clear


def flip_msr(server, number, bits):
    """Whether the second CPU takes a write of the register with these bits changed."""
    device, size = "/dev/cpu/1/msr", "bs=8 count=1"
    held = server.sh(f"dd if={device} {size} skip={number} iflag=skip_bytes | base64")
    value = int.from_bytes(base64.b64decode(held), "little") ^ bits
    text = base64.b64encode(value.to_bytes(8, "little")).decode()
    write = f"dd of={device} {size} seek={number} oflag=seek_bytes conv=notrunc"
    return server.sh(f"echo {text} | base64 -d | {write}; echo $?") == "0"


def test_an_encrypted_instance_shows_neither_its_data_nor_its_key(site, tmp_path):
    lab, node = site.lab, site.add_node(small(disk_mib=160, tpm=True))
    with keys.capturing(lab, tmp_path / "capture"):
        server = site.deploy(node, "--encrypt", *HELD)
        assert server.wait_until("running")["phase"] == "encrypting"
        written = plant(server)
        assert not server.disk.holds(MARKER, b"EFI PART")
        server.release_fill()
        server.wait_until("encrypted")
    assert server.wait_for("to report", lambda it: it["encryption"]["aes_ni"])
    assert server.svm() == [True]
    assert lab.falsework("node", "show", node.name)["trust"] == "trusted"
    memory = server.memory()

    clear = check_ciphertext(server, written, tmp_path / "kit")
    clear.check_gpt()
    assert not any(clear.read(range(server.image.size, 150 * MIB)))

    halves = keys.halves(tmp_path / "kit")
    # That the search finds the key in the VMM shows that it would find it elsewhere.
    in_vmm = memory.index(halves[0])
    hidden = next(span for span in server.reserved_memory() if in_vmm in span)
    words = f"bs=4096 skip={hidden.start // 4096} count={len(hidden) // 4096}"
    packed = server.sh(f"dd if=/dev/mem {words} 2>/dev/null | gzip -1 | base64")
    as_root_sees_it = gzip.decompress(base64.b64decode(packed))
    assert len(as_root_sees_it) == len(hidden)
    (tmp_path / "memory").write_bytes(
        memory[: hidden.start] + as_root_sees_it + memory[hidden.stop :]
    )
    capture, database = RawDisk(tmp_path / "capture"), keys.dump_database(lab, tmp_path / "dump")
    assert capture.holds(b'"sealed"')
    assert database.holds(b"file:v1:")
    logs = [node.serial_log, *(lab.plan.folder / "logs").iterdir()]
    places = [RawDisk(tmp_path / "memory"), capture, database]
    places += [RawDisk(log) for log in logs if log.stat().st_size]
    needles = [spelling for half in halves for spelling in keys.spellings(half)]
    assert [place.path.name for place in places if place.holds(*needles)] == []
    # OVMF refuses requests to clear memory, and the operator is told.
    assert lab.api.get("nodes", node.name, "trust")["clears_memory"] is False


@pytest.mark.long
def test_a_deployed_server_is_encrypted_rekeyed_and_decrypted_in_place(site, tmp_path):
    server = site.deploy(site.add_node(small(disk_mib=160, cpus=2, tpm=True)))
    server.wait_until("bare-metal")
    written = plant(server)
    assert server.disk.holds(MARKER)

    server.falsework("moderate", "--pause")
    server.falsework("encrypt")
    server.wait_for_boundary(0)
    assert tiny.read_files(server, written) == written
    paused = server.wait_for_boundary(0)
    assert (paused["pause"], paused["converted_bytes"]) == ("requested", 67 * 512)
    assert not server.disk.holds(b"EFI PART\0\0\1\0")
    server.falsework("moderate", "--resume")
    server.wait_until("encrypted")
    check_ciphertext(server, written, tmp_path / "first")

    server.falsework("moderate", *SLOW)
    server.falsework("rekey", "--force")
    server.wait_for_boundary(0.2)
    both = json.loads((server.kit(tmp_path / "both") / "kit.json").read_text())
    assert [file.name for file in (tmp_path / "both").iterdir()] == ["kit.json"]
    server.cut_power()
    written |= tiny.write_file(server, "/root/midway")
    server.falsework("moderate", "--rate", "unlimited")
    server.wait_until("encrypted")
    check_ciphertext(server, written, tmp_path / "second")
    old, new = (b"".join(keys.halves(tmp_path / kit)).hex() for kit in ("first", "second"))
    assert (both["key"], both["conversion"]["new_key"]) == (old, new)

    server.falsework("moderate", *SLOW)
    server.falsework("decrypt", "--force")
    server.wait_for_boundary(0)
    boot_id = server.boot_id()
    server.falsework("moderate", "--rate", "unlimited")
    server.wait_until("bare-metal")
    server.wait_for_svm_off()
    assert server.boot_id() == boot_id
    tiny.check_disk(server, written)
    memory = server.memory()
    assert not any(half in memory for half in keys.halves(tmp_path / "second"))
    assert site.lab.centre.override(server.node.name).target == "Hdd"


@pytest.mark.long
def test_the_os_cannot_leave_the_vmm_behind_and_can_power_off(site, tmp_path):
    server = site.deploy(site.add_node(small(disk_mib=160, cpus=2, tpm=True)), "--encrypt")
    server.wait_until("encrypted")
    centre, boot_id = site.lab.centre, server.boot_id()

    server.sh("modprobe msr")
    for number in (APIC_BASE, TOP_OF_MEMORY):
        assert flip_msr(server, number, 0)
        assert not flip_msr(server, number, 1 << 24)

    assert "(supports S0 S4 S5)" in server.sh("dmesg")
    server.sh("dmesg -n 8; (sleep 1; echo mem >/sys/power/state) </dev/null >/dev/null 2>&1 &")
    wait_for("the OS to doze", lambda: "Suspending console" in server.console, DEADLINE)
    time.sleep(DOZE_SECONDS)
    centre.power(server.node.name, "button")
    wait_for("the OS to wake", lambda: "PM: suspend exit" in server.console, DEADLINE)
    assert "suspend entry (s2idle)" in server.console
    server.sh(f"printf '\\{ENTER_S3:o}' | dd of=/dev/port bs=1 seek={SLEEP_PORT} conv=notrunc")
    assert "the OS may not suspend to RAM" in server.console

    assert (server.boot_id(), server.svm()) == (boot_id, [True, True])
    check_ciphertext(server, plant(server), tmp_path / "kit")
    server.sh("(sleep 1; poweroff -f) </dev/null >/dev/null 2>&1 &")
    wait_for("the power to go", lambda: not centre.is_on(server.node.name), DEADLINE)


@pytest.mark.long
def test_an_encrypted_node_that_boots_before_the_control_plane_comes_up(own_site):
    site = own_site(settings={"FALSEWORK_STRANDED_TIMEOUT": "20"})
    server = site.deploy(site.add_node(small(disk_mib=160, tpm=True)), "--encrypt")
    server.wait_until("encrypted")
    written = plant(server)

    def boot_without(services, last_words):
        for service in services:
            site.stop(service)
        heard = len(server.console)
        server.cut_power()
        wait_for(last_words, lambda: last_words in server.console[heard:], DEADLINE)
        time.sleep(OUTAGE_SECONDS)
        assert server.svm() == [False]
        for service in services:
            site.start(service)
        assert tiny.read_files(server, written) == written

    # The pre-boot stage waits for its orders.
    boot_without(["api"], "Falsework: ")
    # Firmware finds nothing to boot and gives up, so the control plane must restart the node.
    boot_without(["api", "worker", "aoe", "boot"], "BdsDxe: failed to load")
