"""Few boots on unusual servers, each with as much as fits. docs/hardware.md has the table."""

import contextlib
import hashlib
import mmap
import random
import re
import time

import pytest
from outside import bare_ahci, copy_engine, debugger, fio, neighbours, releases, tiny
from outside.disks import MIB, SECTOR, STALE_SECTOR, RawDisk
from outside.server import DEADLINE
from outside.site import HELD, small

from falsework_lab.node import exits
from falsework_lab.node.hardware import GIB, Disk, Hardware
from falsework_lab.node.qmp import Monitor
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

TIB = 1 << 40
CR4_FIVE_LEVELS = 1 << 12
BLOCK, CHUNK = 4096, 64 << 10
# fio has the first half of the noise, and each test does as it likes with the second.
HALF = tiny.NOISE_MIB * MIB // 2
# Each write is one block that holds its own offset, over and over.
FIO = (
    f"fio --name=blocks --size={HALF} --direct=1 --ioengine=libaio --iodepth=8 --rw=randwrite"
    f" --bs={BLOCK} --blockalign=16k --norandommap --rate_iops=,50 --verify=pattern"
    " --verify_pattern=%o --verify_backlog=32 --verify_fatal=1 --verify_state_save=0"
    " --time_based --runtime=2h"
)
BAD_OFFSET = 400 * MIB
OUTAGE_SECONDS = 45
POWER_CUTS = 20


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    return tiny.with_noise(tmp_path_factory.mktemp("matrix") / "noisy.raw")


def check_noise(server, disk, written):
    """The noise must be the image's, but for what the guest has written."""
    noise = server.image.partition(tiny.NOISE)
    expected = bytearray(server.image.read(noise))
    for offset, data in written.items():
        expected[offset : offset + len(data)] = data
    wrong = [
        at - noise.start
        for at, sector in disk.sectors(noise)
        if sector != expected[at - noise.start : at - noise.start + SECTOR]
    ]
    assert wrong == []


def zero_and_discard(server):
    """Both start and end in mid-chunk. What a discard leaves is undefined, so it is overwritten."""
    device, start, length = tiny.partition(server, tiny.NOISE), HALF + BLOCK, 3 * MIB
    server.sh(
        f"fio --name=zeros --filename={device} --ioengine=falloc --rw=trim --offset={start}"
        f" --size={length} --bs={length}"
        f" && blkdiscard -o {start + 4 * MIB} -l {length} {device}"
        f" && yes | head -c {length} | dd of={device} bs={BLOCK} seek={(start + 4 * MIB) // BLOCK}"
        " conv=fsync"
    )
    return {start: bytes(length), start + 4 * MIB: b"y\n" * (length // 2)}


def write_far_out(server):
    """Past what 32 bits can number."""
    offset = 5 * TIB // 2
    server.sh(f"echo far out | dd of={tiny.device(server)} bs=512 seek={offset // 512} conv=fsync")
    assert server.disk.read(range(offset, offset + 8)) == b"far out\n"
    assert b"far out" not in server.disk.read(range(offset % (2 * TIB), offset % (2 * TIB) + 8))


def reset_nvme(server):
    """The controller, and then its whole PCI function."""
    folder = f"/sys/block/{tiny.device(server).removeprefix('/dev/')}/device"
    for trigger in ("reset_controller", "device/reset"):
        server.sh(
            f"echo 1 >{folder}/{trigger}; until grep -q live {folder}/state; do sleep 1; done"
        )


def bounce_a_cpu(server):
    last = server.node.hardware.cpus - 1
    server.sh(f"echo 0 >/sys/devices/system/cpu/cpu{last}/online")
    wait_for("the CPU to leave SVM", lambda: not server.svm()[last], DEADLINE)
    server.sh(f"echo 1 >/sys/devices/system/cpu/cpu{last}/online")
    assert all(server.svm())


def read_the_bad_sector(server):
    """Returns the kernel's log."""
    read = f"dd if={tiny.device(server)} of=/dev/null bs=512 count=1 iflag=direct"
    server.sh(f"! {read} skip={BAD_OFFSET // 512} && {read} skip={BAD_OFFSET // 512 + 8}")
    return server.sh("dmesg")


@contextlib.contextmanager
def damaged_in_the_store(lab, data):
    def invert(path, at):
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as pack:
            pack[at] ^= 0xFF

    files = (path for path in lab.plan.state("store").rglob("*") if path.is_file())
    ((path, at),) = ((it, at) for it in files if (at := it.read_bytes().find(data)) >= 0)
    invert(path, at)
    try:
        yield
    finally:
        invert(path, at)


def check_that_no_device_reaches_the_vmm(server):
    text = b"the VMM has stopped"
    in_vmm = copy_engine.find_in_reserved_memory(server, text)
    in_guest = int(server.sh("sed -n 's/ACPI20=//p' /sys/firmware/efi/systab"), 16)

    def copy(source, target):
        return copy_engine.copy(server, source, target, len(text))

    assert copy(in_guest, copy_engine.SPARE).startswith(b"RSD PTR ")
    assert copy(in_vmm, copy_engine.SPARE) != text
    assert copy(in_guest, in_vmm) == text


def leave(server):
    """Lets the fill end, and the VMM go."""
    boot_id = server.boot_id()
    assert server.record["phase"] == "streaming"
    assert exits.count(server.node, seconds=1) > 0
    server.release_fill()
    server.wait_until("bare-metal")
    server.wait_for_svm_off()
    assert exits.count(server.node, seconds=3) == 0
    assert server.boot_id() == boot_id


def has_five_levels(server):
    """A CPU that is caught in the VMM has four."""
    controls = re.findall(r"CR4=(\w+)", server.ask_qemu("info registers -a"))
    return any(int(control, 16) & CR4_FIVE_LEVELS for control in controls)


def test_a_large_server_with_nvme_and_virtio(site, noisy):
    disks = (
        # One too few for four CPUs and the VMM.
        Disk(size_bytes=3 * TIB, controller="nvme", queue_pairs=4),
        Disk(size_bytes=32 * MIB, controller="nvme", sector_size=4096, is_namespace=True),
        Disk(size_bytes=48 * MIB, controller="nvme"),
        Disk(size_bytes=64 * MIB),
    )
    hardware = Hardware(
        cpus=4,
        memory_mib=5 * GIB // MIB,
        five_levels=True,
        nic="virtio",
        multi_port=True,
        disks=disks,
    )
    node = site.lab.rack(hardware)
    site.lab.enrol(node, root_disk={"size_bytes": 3 * TIB})
    neighbour, *others = (RawDisk(node.disk_file(index)) for index in (1, 2, 3))
    digests = [other.digest() for other in others]
    server = site.deploy(node, *HELD, image=noisy)
    server.wait_until("running")

    assert server.sh("cat /sys/class/net/eth*/address") == node.mac(1)
    assert server.svm() == [True] * 4
    wait_for("a CPU to be seen with five levels", lambda: has_five_levels(server), DEADLINE)
    assert int(server.sh("awk '/MemTotal/ { print $2 }' /proc/meminfo")) > 4 * GIB // 1024
    assert "3/0/0 default/read/poll queues" in server.sh("dmesg")
    assert "MSI" in server.sh("grep nvme.q3 /proc/interrupts")

    for event in ("pci_nvme_map_sgl", "pci_nvme_io_cmd"):
        server.ask_qemu(f"trace-event {event} on")
    files = tiny.write_file(server, "/root/early")
    written = zero_and_discard(server)
    server.sh(f"dd if={tiny.device(server)} of=/dev/null bs=8M count=1 iflag=direct")
    server.ask_qemu("trace-event pci_nvme_* off")
    traced = (node.folder / "qemu.log").read_text()
    assert [it for it in ("map_sgl", "CMD_WRITE_ZEROES", "CMD_DSM") if it not in traced] == []
    server.sh(f"echo next door | dd of={tiny.device(server).removesuffix('1')}2 conv=fsync")
    write_far_out(server)

    fio.start(server, FIO)
    reset_nvme(server)
    bounce_a_cpu(server)
    assert server.disk.unfilled_share(server.image) > 0.1
    leave(server)
    reset_nvme(server)

    written |= fio.stop(server, BLOCK)
    tiny.check_disk(server, files)
    check_noise(server, server.disk, written)
    assert neighbour.read(range(10)) == b"next door\n"
    assert len(neighbour.stale(range(neighbour.size))) == neighbour.size // SECTOR - 1
    assert [other.digest() for other in others] == digests


def test_encrypted_nvme_with_large_sectors_behind_an_iommu(site, noisy, tmp_path):
    disk = Disk(size_bytes=256 * MIB, controller="nvme", sector_size=4096)
    fenced = {"tpm": True, "iommu": "amd", "copy_engine": True}
    node = site.add_node(Hardware(cpus=2, memory_mib=512, disks=(disk,), **fenced))
    image = tiny.with_large_sectors(noisy, tmp_path / "large-sectors.raw")
    server = site.deploy(node, "--encrypt", *HELD, image=image)
    assert server.wait_until("running")["phase"] == "encrypting"
    assert server.sh(f"blockdev --getss {tiny.device(server)}") == "4096"
    files = tiny.write_file(server, "/root/early")
    written = zero_and_discard(server)
    check_that_no_device_reaches_the_vmm(server)

    server.cut_power()
    assert tiny.read_files(server, files) == files
    fio.start(server, FIO)
    reset_nvme(server)
    server.release_fill()
    server.wait_until("encrypted")
    written |= fio.stop(server, BLOCK)

    server.sh("mount -o remount,ro / && sync")
    assert not server.disk.holds(b"EFI PART", b"y\n" * 16, bytes(SECTOR))
    clear = server.disk.decrypted(server.kit(tmp_path / "kit"), tmp_path / "clear.raw")
    assert clear.files(tiny.ROOT) == server.image.files(tiny.ROOT) | files
    check_noise(server, clear, written)

    server.sh("mount -o remount,rw /")
    server.falsework("decrypt", "--force")
    server.wait_until("bare-metal")
    server.wait_for_svm_off()
    tiny.check_disk(server, files)
    check_noise(server, server.disk, written)


def test_intels_iommu_keeps_devices_from_the_key(site):
    node = site.add_node(small(256, tpm=True, iommu="intel", copy_engine=True))
    server = site.deploy(node, "--encrypt", *HELD)
    server.wait_until("running")
    files = tiny.write_file(server, "/root/early")
    assert server.sh("ls /sys/class/iommu") == ""
    check_that_no_device_reaches_the_vmm(server)
    server.sh("echo 3 >/proc/sys/vm/drop_caches")
    assert tiny.read_files(server, files) == files


def test_eight_cpus_and_a_large_sata_disk_on_a_tagged_vlan(site, noisy):
    node = site.lab.rack(small(disk_mib=3 * TIB // MIB, cpus=8, vlan=70, bad_offset=BAD_OFFSET))
    with neighbours.trunk(site.lab, node):
        site.lab.enrol(node, boot_method="virtual-media")
        server = site.deploy(node, *HELD, image=noisy)
        server.wait_until("running")
        files = tiny.write_file(server, "/root/early")
        assert server.svm() == [True] * 8
        write_far_out(server)
        # QEMU does not signal the failure of a queued command.
        depth = "/sys/block/sda/device/queue_depth"
        server.sh(f"echo 1 >{depth}")
        assert "error: { ABRT }" in read_the_bad_sector(server)
        server.sh(f"echo 32 >{depth}")

        fio.start(server, FIO)
        bounce_a_cpu(server)
        nmis = "awk '/NMI/ { print $3 }' /proc/interrupts"
        before = int(server.sh(nmis))
        # The first CPU asks each of the others for a backtrace.
        server.sh("taskset 1 sh -c 'echo l >/proc/sysrq-trigger'")
        assert int(server.sh(nmis)) == before + 1
        leave(server)

    assert server.record["progress"]["refused_frames"] > 100
    written = fio.stop(server, BLOCK)
    tiny.check_disk(server, files)
    check_noise(server, server.disk, written)


def test_nvme_outwaits_its_timeouts_until_a_second_server_takes_over(site, noisy):
    node = site.add_node(small(controller="nvme", cpus=2, bad_offset=BAD_OFFSET))
    server = site.deploy(node, *HELD, image=noisy)
    server.wait_until("running")
    assert "critical medium error" in read_the_bad_sector(server)
    boot_id, device = server.boot_id(), tiny.partition(server, tiny.NOISE)
    # Linux would then use up its five retries within the outage, as by default in six minutes.
    server.sh(f"echo 2000 >/sys/block/{tiny.device(server).removeprefix('/dev/')}/queue/io_timeout")
    server.sh("cat /bin/busybox >/dev/null")
    site.stop("aoe")

    read = f"dd if={device} bs=1M skip=90 count=1 iflag=direct"
    server.sh(f"setsid sh -c 'sleep 1; {read} >/tmp/part' >&- 2>&- &")
    time.sleep(OUTAGE_SECONDS)

    start = server.image.partition(tiny.NOISE).start + 90 * MIB
    expected, log = server.image.read(range(start, start + MIB)), site.lab.plan.log("second-aoe")
    with contextlib.ExitStack() as stack:
        with damaged_in_the_store(site.lab, expected[:BLOCK]):
            stack.enter_context(neighbours.second_aoe_server(site.lab))
            wait_for("the damage to be seen", lambda: "cannot be read" in log.read_text(), DEADLINE)
        data = server.sh("while pidof dd >/dev/null; do sleep 1; done; sha256sum /tmp/part")
        assert data.split()[0] == hashlib.sha256(expected).hexdigest()
        assert "timeout" in server.sh("dmesg")
        assert server.boot_id() == boot_id
        files = tiny.write_file(server, "/root/late")
        leave(server)
    tiny.check_disk(server, files)


def test_the_emulator_keeps_one_cpus_svm_while_another_restores_its_fpu(site, tmp_path):
    """With its CPUs on two cores, QEMU resets this machine within seconds."""
    server = site.deploy(site.add_node(small(cpus=2)), *HELD)
    server.wait_until("running")
    boot_id = server.boot_id()
    tiny.install_tool(server, tmp_path)
    tiny.start(server, "fpu", "taskset 2 /tmp/guest-tool fpu")
    server.sh("taskset 1 dd if=/dev/sda of=/dev/null bs=512 count=2000 iflag=direct")
    tiny.stop(server, "fpu")
    assert server.boot_id() == boot_id


def test_a_guest_that_aims_at_the_vmm_harms_nothing(site):
    server = site.deploy(site.add_node(small()), *HELD)
    server.wait_until("running")
    files = tiny.write_file(server, "/root/early")
    tail = range(server.disk.size - 16 * MIB, server.disk.size)
    state = tail.start + server.disk.read(tail).index(b"FALSEWORK STATE")
    assert server.sh(f"dd if=/dev/sda skip={state // SECTOR} count=1 | tr -d '\\0' | wc -c") == "0"
    in_vmm = copy_engine.find_in_reserved_memory(server, b"the VMM has stopped") // 4 * 4
    spans = [range(at, at + SECTOR) for at in (in_vmm, bare_ahci.BUFFER)]
    before, spare = server.memory(spans[0]), BAD_OFFSET

    port = bare_ahci.Port(server)
    assert not port.succeeds(bare_ahci.READ, spare // SECTOR, in_vmm)
    assert not port.succeeds(bare_ahci.WRITE, spare // SECTOR, in_vmm)
    assert not port.succeeds(bare_ahci.WRITE, state // SECTOR, bare_ahci.BUFFER)
    assert not port.succeeds(bare_ahci.WRITE, spare // SECTOR, bare_ahci.BUFFER, kind=0x46)
    assert port.succeeds(bare_ahci.READ, spare // SECTOR, bare_ahci.BUFFER)
    assert [server.memory(span) for span in spans] == [before, STALE_SECTOR]

    server.cut_power()
    assert tiny.read_files(server, files) == files
    leave(server)
    tiny.check_disk(server, files)


def test_a_vmm_that_fails_says_why_and_a_reboot_goes_on_from_there(site):
    server = site.deploy(site.add_node(small()), *HELD)
    server.wait_until("running")
    files = tiny.write_file(server, "/root/early")

    debugger.derail_vmm(server.node)

    error = server.wait_until("failed")["error"]
    assert (error["code"], "an exception" in error["message"]) == ("panic", True)
    assert "an exception" in server.console
    assert error["message"] in [event["message"] for event in server.falsework("timeline")]
    server.falsework("reboot", "--force", "--wait")
    assert tiny.read_files(server, files) == files
    leave(server)
    tiny.check_disk(server, files)


@pytest.mark.parametrize("written", [b"EFI PART", b"\x55\xaa"], ids=["gpt", "lba-0"])
def test_a_power_cut_in_the_last_instants_of_the_copy(site, written):
    server = site.deploy(site.add_node(small()), *HELD)
    server.wait_until("running")
    files = tiny.write_file(server, "/root/early")
    # On a disk this slow, each step of the finish lasts long enough to be seen.
    server.ask_qemu("block_set_io_throttle disk0 0 0 0 0 0 10")
    server.release_fill()

    def has_begun():
        return written in server.disk.read(range(510, 520))

    with Monitor(server.node.qmp_socket) as monitor:
        wait_for("the last steps", has_begun, DEADLINE, interval=0.002)
        monitor.call("stop")
    assert (server.disk.read(range(510, 512)) == b"\x55\xaa") == (written != b"EFI PART")
    server.cut_power()

    assert tiny.read_files(server, files) == files
    server.wait_until("bare-metal")
    server.wait_for_svm_off()
    tiny.check_disk(server, files)


def test_other_kernels_with_x2apic_and_a_controller_that_moves(site):
    """With that QEMU's ROM, firmware's own network stack drives the card through UNDI."""
    node = site.add_node(small(cpus=2, x2apic_qemu=releases.newer_qemu()))
    server = site.deploy(node, *HELD, image=releases.two_kernels())
    server.wait_until("running")

    def look():
        """The kernel's version, and where the disk controller's registers are."""
        assert "x2apic" in server.sh("dmesg | grep 'APIC routing'")
        assert server.svm() == [True, True]
        (place,) = re.findall(
            r"SATA controller.*?BAR5: .*? at (\w+)", server.ask_qemu("info pci"), re.S
        )
        return server.sh("uname -r | cut -d. -f1,2"), place

    version, first_place = look()
    assert version == "6.12"
    bounce_a_cpu(server)
    files = tiny.write_file(server, "/root/early")

    arguments = f"{releases.ARGUMENTS} loglevel=6 pci=resource_alignment=20@0000:00:1f.2"
    server.sh("mount -o remount,ro /")
    tiny.start(
        server, "kexec", f"sleep 1 && guest-tool kexec /boot/linux /boot/initrd '{arguments}'"
    )
    wait_for("the older kernel", lambda: "Linux version 5.10" in server.console, DEADLINE)
    version, second_place = look()
    assert (version, second_place != first_place) == ("5.10", True)
    assert tiny.read_files(server, files) == files
    files |= tiny.write_file(server, "/root/late")
    assert server.disk.unfilled_share(server.image) > 0.1

    server.falsework("update", "--latency-bound", "20")
    server.wait_for("to hold the bound", lambda it: it["progress"]["latency_bound_us"] == 20_000)
    assert any(sample["guest_latency_us"] for sample in server.falsework("samples"))

    server.sh("modprobe kvm_amd")
    leave(server)
    assert server.sh("guest-tool vm") == "42"
    tiny.check_disk(server, files)


def test_nvme_loses_no_synced_write_in_twenty_power_cuts(site, noisy):
    """In turn a whole chunk, which is never fetched, and one block of an unfilled chunk."""
    node = site.add_node(small(controller="nvme", cpus=4))
    server = site.deploy(node, "--fill-rate", "16K", image=noisy)
    server.wait_until("running")
    site.lab.centre.lose_frames(5)
    rng, each = random.Random(9), HALF // CHUNK // POWER_CUTS

    def data(chunk):
        return (f"{chunk:07}\n".encode() * (CHUNK // 8))[: BLOCK if chunk % 2 else CHUNK]

    def synced():
        return {int(chunk) for chunk in re.findall(r"synced (\d+)\.", server.console)}

    for cut in range(POWER_CUTS):
        device, first = tiny.partition(server, tiny.NOISE), HALF // CHUNK + cut * each
        tiny.start(server, "fio", f"{FIO} --filename={device} --fdatasync=16 --randseed={cut}")
        tiny.start(
            server,
            "writer",
            f"for chunk in $(seq {first} {first + each - 1}); do"
            f" size=$((chunk % 2 ? {BLOCK} : {CHUNK}));"
            " yes $(printf %07d $chunk) | head -c $size >/tmp/data;"
            f" dd if=/tmp/data of={device} bs=$size seek=$((chunk * {CHUNK} / size)) oflag=direct"
            ' conv=fsync && echo "synced $chunk." >/dev/console; done',
        )
        goal = first + rng.randrange(each // 2, each - 1)
        wait_for("some writes", lambda goal=goal: goal - 8 in synced(), DEADLINE)
        server.sh("test -e /run/fio.pid || { cat /run/fio.log; exit 1; }")
        time.sleep(rng.random())
        server.cut_power()
    leave(server)

    tiny.check_disk(server, {})
    noise = server.image.partition(tiny.NOISE)
    found, written = server.disk.read(noise), {chunk * CHUNK: data(chunk) for chunk in synced()}
    # A write that was cut off may be there or not, and so may each of fio's.
    maybe = {chunk * CHUNK: data(chunk) for chunk in range(HALF // CHUNK, 2 * HALF // CHUNK)}
    maybe |= {offset: fio.stamp(offset, BLOCK) for offset in range(0, HALF, 4 * BLOCK)}
    written |= {at: it for at, it in maybe.items() if found[at : at + len(it)] == it}
    check_noise(server, server.disk, written)
