"""A Debian server that Falsework did not install is encrypted in place, and decrypted."""

import hashlib

import pytest
from outside import tiny
from outside.disks import MIB, RawDisk
from outside.site import small

from falsework_lab import images, programs

pytestmark = pytest.mark.long

ESP, ROOT = 1, 2
MARKER = b"a-tenants-secret"
GAP = range(34 * 512, MIB)
FIO = (
    "fio --name=it --direct=1 --ioengine=libaio --iodepth=4 --verify_fatal=1 --verify_state_save=0"
)
# Each block holds its own offset and checksum, whichever write to it was the last to land.
CHURN = f"{FIO} --filename=/root/churn --size=64M --bs=16k --verify=crc32c"
# Each life of the server writes its own number over all of this file.
LIFE = f"{FIO} --filename=/root/life --size=8M --bs=64k --verify=pattern --verify_pattern=%d"


def fill_gap(disk):
    """As a BIOS boot loader would, so that the journal must go into the EFI partition."""
    with disk.path.open("r+b") as file:
        file.seek(GAP.start)
        file.write(MARKER * (len(GAP) // len(MARKER)))


def verify(server, life, secret):
    server.sh(f"{CHURN} --rw=read && {LIFE % life} --rw=read")
    assert tiny.read_files(server, secret) == secret


def recovered(server, kit, folder):
    """The disk as it is now, finished offline and then opened by cryptsetup."""
    programs.run("cp", server.disk.path, folder / "stopped.raw")
    server.lab.falsework("recover", folder / "stopped.raw", "--kit", kit)
    stopped = RawDisk(folder / "stopped.raw")
    assert not stopped.holds(MARKER)
    return stopped.decrypted(kit, folder / "clear.raw")


def test_an_adopted_server_is_encrypted_through_power_cuts_and_decrypted(site, tmp_path):
    size_mib = images.image("debian").stat().st_size // MIB
    hardware = small(disk_mib=size_mib, memory_mib=1024, tpm=True)
    server = site.boot_plainly(hardware, "debian", prepare=fill_gap)
    centre, gap = site.lab.centre, server.disk.read(GAP)
    server.sh(f"yes {MARKER.decode()} | head -c 20M >/root/secret")
    secret = tiny.read_files(server, ["/root/secret"])
    server.sh(f"{CHURN} --rw=write --do_verify=0 && {LIFE % 1} --rw=write && sync")
    site.adopt(server)

    server.falsework("moderate", "--pause", "--cpu", "100")
    server.falsework("encrypt")
    server.wait_for_boundary(0)
    early_kit = server.kit(tmp_path / "early")
    assert [file.name for file in early_kit.iterdir()] == ["kit.json"]
    # As shim's fallback and grub-install do, and worse: no entry but its own is left in the order.
    (entry,) = server.sh("efibootmgr | grep -i debian | cut -c5-8").split()
    server.sh(f"efibootmgr --bootorder {entry}")

    for life, share in ((2, 0.1), (3, 0.3), (4, 0.5)):
        verify(server, life - 1, secret)
        server.falsework("moderate", "--resume")
        server.sh(f"{LIFE % life} --rw=randwrite --end_fsync=1")
        forever = "--rw=randwrite --verify_backlog=64 --time_based --runtime=2h --rate_iops=60"
        tiny.start(server, "fio", f"{CHURN} {forever}")
        server.wait_for_boundary(share)
        server.sh("kill -0 $(cat /run/fio.pid) || { cat /run/fio.log; exit 1; }")
        centre.power(server.name, "off")
        assert server.falsework("moderate", "--pause")["phase"] == "encrypting"
        if share == 0.5:
            clear = recovered(server, early_kit, tmp_path)
            clear.replay_ext4(ROOT)
            content = clear.file(ROOT, "/root/secret")
            assert hashlib.sha256(content).hexdigest() == secret["/root/secret"]
            assert clear.file(ROOT, "/root/life") == bytes([life]) * 8 * MIB
            clear.check_gpt()
        centre.power(server.name, "on")

    server.falsework("moderate", "--resume")
    server.wait_until("encrypted")
    verify(server, 4, secret)
    # A forced remount would not hold the disk still: journald would go on writing through its maps.
    server.sh("sync && fsfreeze --freeze /")
    ciphertext = server.disk.digest()
    assert not server.disk.holds(MARKER, b"EFI PART", b"FALSEWORK", b"Debian GNU/Linux")
    clear = server.disk.decrypted(server.kit(tmp_path / "kit"), tmp_path / "clear.raw")
    whole = server.sh("dd if=/dev/sda bs=1M iflag=direct 2>/dev/null | sha1sum")
    assert server.disk.digest() == ciphertext
    assert whole.split()[0] == clear.digest()
    server.sh("fsfreeze --unfreeze /")

    server.falsework("decrypt", "--force")
    server.wait_until("bare-metal")
    server.wait_for_svm_off()
    verify(server, 4, secret)
    server.power_off()
    server.disk.check_gpt()
    server.disk.check_ext4(ROOT)
    assert server.disk.read(GAP) == gap
    (tmp_path / "esp").write_bytes(server.disk.read(server.disk.partition(ESP)))
    assert "shimx64" in programs.run("mdir", "-/", "-i", tmp_path / "esp", "::")
    changed = {
        path for path, _ in server.image.files(ROOT).items() - server.disk.files(ROOT).items()
    }
    assert {path for path in changed if not path.startswith(("/etc/", "/var/"))} == set()
