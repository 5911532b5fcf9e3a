"""The overlay, judged by the tools that will meet it: sgdisk, sfdisk, growpart, blkid, mtools."""

import json
import os
import random
import struct
import subprocess
from contextlib import suppress
from itertools import pairwise
from uuid import UUID
from zlib import crc32

import pytest

from falsework_control.instances.overlay import (
    MAX_USER_DATA_BYTES,
    ConfigDrive,
    Disk,
    FitError,
    Image,
    build_overlay,
    disk_bytes_needed,
    remove_overlay,
)

MIB, GIB, TIB = 1 << 20, 1 << 30, 1 << 40
ID = UUID("01234567-89ab-4def-8123-456789abcdef")
DRIVE = ConfigDrive(ID, "web-1", {"laptop": "ssh-ed25519 AAAA me"}, b"#cloud-config\n")
FUZZ_ROUNDS = int(os.environ.get("FALSEWORK_FUZZ_ROUNDS", "3000"))
# As in Debian's cloud images, the root partition is listed first and lies last.
DEBIAN = """label: gpt
{0}1: start=6MiB,size=8MiB
{0}14: start=1MiB,size=1MiB
{0}15: start=2MiB,size=4MiB,type=U"""


def run(*command, stdin=None):
    path = os.environ["PATH"] + ":/usr/sbin:/sbin"
    done = subprocess.run(
        command, input=stdin, capture_output=True, env={**os.environ, "PATH": path}, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def partitioned(path, script, size=16 * MIB):
    with path.open("wb") as file:
        file.truncate(size)
    run("sfdisk", "--no-tell-kernel", path, stdin=script.format(path).encode())
    return bytearray(path.read_bytes())


def image_of(data, sector_size=512):
    def read(offset, length):
        assert offset >= 0
        assert offset + length <= len(data)
        return bytes(data[offset : offset + length])

    return Image(len(data), sector_size, read)


def deploy(path, data, disk_bytes=GIB, sector_size=512):
    overlay = build_overlay(image_of(data, sector_size), Disk(disk_bytes, sector_size), DRIVE, ID)
    with path.open("wb") as file:
        file.write(data)
        file.truncate(disk_bytes)
        for patch in overlay.patches:
            file.seek(patch.offset)
            file.write(patch.data)
    return overlay


def partitions(path):
    table = json.loads(run("sfdisk", "--json", path))["partitiontable"]["partitions"]
    return {int(row.pop("node").removeprefix(str(path))): row for row in table}


def assert_clean_gpt(path):
    verdict = run("sgdisk", "--verify", path).decode()
    assert "No problems found" in verdict
    assert "Caution: invalid" not in verdict


def refusal(data, disk_bytes=GIB, sector_size=512):
    with pytest.raises(FitError) as caught:
        build_overlay(image_of(data), Disk(disk_bytes, sector_size), DRIVE, ID)
    return caught.value


def reseal(data):
    """Makes the primary GPT's checksums match whatever it now holds."""
    lba, count, size = struct.unpack_from("<QII", data, 512 + 72)
    struct.pack_into("<I", data, 512 + 88, crc32(data[lba * 512 :][: min(count * size, MIB)]))
    struct.pack_into("<I", data, 512 + 16, 0)
    struct.pack_into("<I", data, 512 + 16, crc32(data[512 : 512 + 92]))


@pytest.fixture
def disk(tmp_path):
    return tmp_path / "disk"


@pytest.mark.parametrize("disk_bytes", [disk_bytes_needed(16 * MIB), GIB + 512, 3 * TIB])
def test_a_gpt_keeps_its_partitions_and_gains_one_at_the_end(disk, disk_bytes):
    data = partitioned(disk, DEBIAN)
    before = partitions(disk)
    overlay = deploy(disk, data, disk_bytes)

    assert_clean_gpt(disk)
    after = partitions(disk)
    ours = after.pop(2)
    assert after == before
    assert ours["start"] * 512 % MIB == 0
    assert (ours["start"] + ours["size"]) * 512 == overlay.state.end > disk_bytes - 2 * MIB
    found = run("blkid", "-p", "-O", str(ours["start"] * 512), "-S", str(ours["size"] * 512), disk)
    assert b' LABEL="config-2"' in found
    with disk.open("rb") as file:
        assert file.read(16 * MIB).count(b"EFI PART") == 1


@pytest.mark.parametrize("script", [DEBIAN, "label: dos\n1MiB,4MiB,ef\n5MiB,8MiB,83"])
def test_growpart_grows_root_up_to_the_config_drive(disk, script):
    data = partitioned(disk, script)
    root, ours = (1, 2) if "gpt" in script else (2, 3)
    deploy(disk, data)
    before = partitions(disk)

    run("growpart", "--update", "off", disk, str(root))

    after = partitions(disk)
    assert after[ours] == before[ours]
    assert after[root]["start"] + after[root]["size"] == after[ours]["start"]


def captured(data):
    cut = remove_overlay(image_of(data), UUID(int=1))
    pieces = range(0, cut.size_bytes, 100_000)
    return b"".join(cut.apply(at, data[at : min(at + 100_000, cut.size_bytes)]) for at in pieces)


@pytest.mark.parametrize("script", [DEBIAN, "label: dos\n1MiB,4MiB,ef\n5MiB,8MiB,83"])
def test_a_disk_that_is_grown_and_captured_again_and_again_still_fits(disk, script):
    data = partitioned(disk, script)
    numbers, root = partitions(disk).keys(), 1 if "gpt" in script else 2
    for _ in range(3):
        deploy(disk, data, 48 * MIB)
        run("sfdisk", "--no-tell-kernel", "-N", str(root), disk, stdin=b",+")
        grown = partitions(disk)
        assert DRIVE.user_data in disk.read_bytes()

        disk.write_bytes(data := captured(disk.read_bytes()))

        assert DRIVE.user_data not in data
        assert partitions(disk) == {number: grown[number] for number in numbers}
        assert b"No errors detected" in run("sfdisk", "--verify", disk)


def test_a_config_drive_between_partitions_is_blanked_even_without_its_label(disk):
    data = partitioned(disk, f"label: gpt\n,1MiB\nsize=1MiB,uuid={UUID(int=1)}\n,1MiB")
    data[MIB : 4 * MIB] = b"a" * MIB + b"b" * MIB + b"c" * MIB
    disk.write_bytes(data := captured(data))
    assert_clean_gpt(disk)
    assert partitions(disk).keys() == {1, 3}
    assert data[MIB : 4 * MIB] == b"a" * MIB + bytes(MIB) + b"c" * MIB


@pytest.mark.parametrize("entries", [2, 4, 56, 129, 1024])
def test_unusual_and_full_tables_gain_a_partition(disk, entries):
    data = partitioned(
        disk, f"label: gpt\ntable-length: {entries}\n" + "size=1MiB\n" * min(entries, 4)
    )
    deploy(disk, data)
    assert partitions(disk)[min(entries, 4) + 1]["name"] == "config-2"
    assert b"No errors detected" in run("sfdisk", "--verify", disk)


def test_a_full_table_with_a_boot_loader_behind_it_is_refused(disk):
    data = partitioned(disk, "label: gpt\ntable-length: 4\n" + "size=1MiB\n" * 4)
    data[3 * 512] = 1
    assert refusal(data).code == "table-full"


def test_an_image_enlarged_after_partitioning_loses_its_old_backup(disk):
    deploy(disk, partitioned(disk, DEBIAN) + bytes(MIB), 32 * MIB)
    assert_clean_gpt(disk)
    assert disk.read_bytes().count(b"EFI PART") == 2


def test_an_image_cut_behind_its_last_partition_fits(disk):
    deploy(disk, partitioned(disk, DEBIAN)[: 14 * MIB])
    assert_clean_gpt(disk)


def test_an_image_cut_inside_a_partition_is_refused(disk):
    assert "Partition 1 ends" in str(refusal(partitioned(disk, DEBIAN)[: 13 * MIB]))


def test_a_damaged_primary_gpt_is_rebuilt_from_the_backup(disk):
    data = partitioned(disk, DEBIAN)
    data[1024 + 40] ^= 1
    deploy(disk, data)
    assert_clean_gpt(disk)
    assert partitions(disk).keys() == {1, 2, 14, 15}

    data[-512 + 40] ^= 1
    assert "checksum" in str(refusal(data))


def test_a_hybrid_mbr_and_boot_code_are_kept(disk):
    partitioned(disk, DEBIAN)
    run("sgdisk", "--hybrid=15", disk)
    data = bytearray(disk.read_bytes())
    data[:440] = random.Random(1).randbytes(440)
    deploy(disk, data, 32 * MIB)
    assert disk.read_bytes()[:512] == data[:512]
    assert_clean_gpt(disk)


def test_4096_byte_sectors(disk):
    disk.write_bytes(bytes(16 * MIB))
    run("fdisk", "-b", "4096", disk, stdin=b"g\nn\n1\n\n+8M\nw\n")
    data = disk.read_bytes()
    overlay = deploy(disk, data, GIB, 4096)

    listing = run("fdisk", "-b", "4096", "-l", disk).decode()
    assert f" {overlay.state.end // 4096 - 1} " in listing
    assert b"No errors detected" in run("fdisk", "-b", "4096", disk, stdin=b"v\nq\n")
    assert overlay.withheld[1].end == GIB
    assert "no header at byte 512" in str(refusal(data))


def test_logical_partitions_are_kept(disk):
    data = partitioned(disk, "label: dos\n1MiB,2MiB,ef\n4MiB,10MiB,5\n5MiB,2MiB\n8MiB,2MiB")
    before = partitions(disk)
    deploy(disk, data)
    after = partitions(disk)
    assert after.pop(3)["type"] == "e"
    assert after == before


def test_an_mbr_on_a_large_disk_stays_within_2_tib(disk):
    overlay = deploy(disk, partitioned(disk, "label: dos\n1MiB,4MiB,ef"), 3 * TIB)
    ours = partitions(disk)[2]
    assert 2 * TIB - 3 * MIB < (ours["start"] + ours["size"]) * 512 == overlay.state.end < 2 * TIB
    assert overlay.withheld[1].end == 3 * TIB


def test_what_cannot_work_is_refused_by_name(disk):
    gpt = partitioned(disk, DEBIAN)
    assert refusal(gpt, disk_bytes_needed(len(gpt)) - 512).code == "disk-too-small"
    assert refusal(gpt, sector_size=4096).code == "wrong-sector-size"
    assert refusal(partitioned(disk, "label: dos\n" + ",1MiB\n" * 4)).code == "table-full"
    assert refusal(bytes(MIB)).code == refusal(b"").code == "bad-partition-table"


@pytest.mark.parametrize("sector_size", [512, 4096])
@pytest.mark.parametrize("size", [0, 1, 4096, 8193, MAX_USER_DATA_BYTES])
def test_the_config_drive_holds_user_data_byte_for_byte(disk, sector_size, size):
    user_data = random.Random(size).randbytes(size)
    keys, network = {'a "key"\n': "ssh-ed25519 AAAA é"}, {"links": []}
    disk.write_bytes(ConfigDrive(ID, "web-1", keys, user_data, network).build(sector_size))

    def read(name):
        return run("mcopy", "-i", disk, f"::openstack/latest/{name}", "-")

    run("fsck.vfat", "-n", disk)
    assert read("user_data") == user_data
    assert json.loads(read("network_data.json")) == network
    meta_data = json.loads(read("meta_data.json"))
    assert (meta_data["uuid"], meta_data["hostname"]) == (str(ID), "web-1")
    assert meta_data["public_keys"] == keys


def test_any_table_is_refused_or_fitted_without_touching_a_partition(disk):
    samples = [
        partitioned(disk, f"label: {label}\n64,64\n128,64", 128 * 1024)
        for label in ("dos", "gpt\nfirst-lba: 34")
    ]
    fields = [*range(446, 512, 4), *range(512, 604, 4), *range(1024, 1280, 8), -512 + 72]
    fitted = 0
    for seed in range(FUZZ_ROUNDS):
        rng = random.Random(seed)
        data = bytearray(rng.choice(samples))
        for _ in range(rng.randint(1, 3)):
            value = rng.choice([0, 1, 2, rng.randrange(260), 1 << rng.randrange(32), 2**32 - 1])
            struct.pack_into("<I", data, rng.choice(fields), value)
        if rng.random() < 0.8:
            reseal(data)
        with suppress(FitError):
            assert remove_overlay(image_of(data), ID).size_bytes == MIB, seed
        try:
            overlay = build_overlay(image_of(data), Disk(8 * MIB, 512), DRIVE, ID)
        except FitError:
            continue
        fitted += 1

        spans = [(patch.offset, patch.offset + len(patch.data)) for patch in overlay.patches]
        spans = sorted([*spans, (overlay.state.offset, overlay.state.end)])
        assert all(start % 512 == end % 512 == 0 and end <= 8 * MIB for start, end in spans), seed
        assert all(end <= start for (_, end), (start, _) in pairwise(spans)), seed
        for first, end in listed_partitions(data, overlay):
            if first < len(data):
                assert all(stop <= first or end <= start for start, stop in spans), seed
    assert FUZZ_ROUNDS / 4 < fitted < FUZZ_ROUNDS


def listed_partitions(data, overlay):
    """The byte ranges that the fitted disk's own table lists."""
    fitted = bytearray(data)
    for patch in overlay.patches:
        if patch.offset < len(data):
            fitted[patch.offset : patch.offset + len(patch.data)] = patch.data
    entries = [entry for entry in struct.iter_unpack("<4xB3xII", fitted[446:510]) if entry[2]]
    if all(kind != 0xEE for kind, _, _ in entries):
        return [(first * 512, (first + count) * 512) for _, first, count in entries]
    lba, count, size = struct.unpack_from("<QII", fitted, 512 + 72)
    rows = (struct.unpack_from("<16s16xQQ", fitted, lba * 512 + n * size) for n in range(count))
    return [(first * 512, (last + 1) * 512) for kind, first, last in rows if any(kind)]
