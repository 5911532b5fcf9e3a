"""`falsework recover`, on disks whose conversion a power cut has stopped."""

import itertools
import json
import os
import random
from contextlib import suppress

import pytest

from falsework.errors import FalseworkError
from falsework.recovery import finishing, kit
from falsework.recovery.disk import Disk, opened

ACTIONS = ("encrypt", "rekey", "decrypt")
every_action = pytest.mark.parametrize("action", ACTIONS)
every_sector = pytest.mark.parametrize("sector", [512, 4096])
# So many writes leave the fourth unit pending, and the next is the unit itself.
MIDWAY = 15
ANOTHER_KEY = bytes(range(1, 65)).hex()


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def finish(disk, document=None, **how):
    with opened(disk.path, disk.sector) as raw:
        loaded = kit.Kit.parse(document or disk.document(**how))
        return finishing.finish(loaded, raw, lambda *_: None)


def at_rest(disk, key, *spare_keys):
    """A kit that names no conversion."""
    return disk.document() | {
        "conversion": None,
        "key": key and key.hex(),
        "spare_keys": [*spare_keys],
    }


def every_cut(disk):
    for writes, torn in itertools.product(range(3, len(disk.writes)), (False, True)):
        disk.cut(writes, torn=torn)
        yield writes, torn


@every_action
@every_sector
def test_cryptsetup_reads_what_was_recovered_from_a_torn_unit(converting, action, sector):
    disk = converting(action, sector)
    disk.cut(MIDWAY, torn=True)

    output = disk.recover()

    if disk.new:
        assert "cryptsetup open --header" in output
        assert disk.content() == disk.content(disk.after)
        disk.decrypt_with_cryptsetup()
    else:
        assert "The disk is plaintext" in output
        assert not (disk.kit / "header.img").exists()
    assert disk.content() == disk.content(disk.plain)


@every_action
@every_sector
def test_a_power_cut_in_any_write_loses_nothing(converting, action, sector):
    disk = converting(action, sector)
    for writes, torn in itertools.product(range(1, len(disk.writes)), (False, True)):
        disk.cut(writes, torn=torn)
        # The two kinds of kit take turns.
        key = finish(disk, early=writes % 3 == 0)
        expected = (disk.new, disk.after) if writes > 2 else (disk.old, disk.before)
        assert (key, disk.content()) == (expected[0], disk.content(expected[1])), (writes, torn)


@every_action
@every_sector
def test_a_later_decryption_or_a_conversion_that_was_given_up_is_recognised(
    converting, action, sector
):
    disk = converting(action, sector)
    document = at_rest(disk, disk.old, ANOTHER_KEY, *([disk.new.hex()] if disk.new else []))
    for cut in every_cut(disk):
        # The second run finds the work done.
        assert finish(disk, document) == finish(disk, document) == disk.new, cut
        assert disk.content() == disk.content(disk.after), cut


@pytest.mark.parametrize("action", ["encrypt", "rekey"])
@every_sector
def test_no_other_conversion_is_taken_for_a_decryption(converting, action, sector):
    disk = converting(action, sector)
    for cut in every_cut(disk):
        before = disk.path.read_bytes()
        for key in filter(None, (disk.old, disk.new)):
            with suppress(FalseworkError):
                assert finish(disk, at_rest(disk, key)) == disk.new, cut
                assert disk.content() == disk.content(disk.after), cut
        assert disk.path.read_bytes() == before, cut


def test_a_record_that_both_routes_reach_is_refused(converting, monkeypatch):
    # The first unit of either route is then one sector.
    monkeypatch.setattr(type(converting()), "journal", range(35 * 4096, 69 * 4096))
    disk = converting("decrypt", 4096)
    disk.save_kit(at_rest(disk, disk.old))
    disk.cut(5)
    assert "a conversion that this kit is not for" in disk.refused()


@every_action
def test_recovery_can_itself_be_cut_off_in_any_write(converting, action, monkeypatch):
    disk, write = converting(action, 4096), Disk.write_durably
    for allowed in itertools.count():
        left = iter(range(allowed))

        def failing(self, offset, data, left=left):
            if next(left, None) is None:
                write(self, offset, data[:70])
                raise KeyboardInterrupt
            write(self, offset, data)

        disk.cut(MIDWAY, torn=True)
        has_ended = False
        with monkeypatch.context() as patched, suppress(KeyboardInterrupt):
            patched.setattr(Disk, "write_durably", failing)
            finish(disk)
            has_ended = True
        assert (finish(disk), disk.content()) == (disk.new, disk.content(disk.after)), allowed
        if has_ended:
            break
    assert allowed > 8


@every_action
def test_a_wipe_that_was_cut_off_does_not_bring_an_old_unit_back(converting, action):
    disk = converting(action)
    disk.cut(len(disk.writes) - 1, torn=True)
    last_unit = disk.writes[-3][0]
    disk.plain[last_unit : last_unit + 18] = b"written since then"
    disk.patch(last_unit, disk.under(disk.new)[last_unit : last_unit + 512])

    disk.recover()

    assert disk.content() == disk.content(disk.under(disk.new))


@every_action
def test_a_disk_that_the_vmm_has_finished_is_not_written(converting, action):
    disk = converting(action)
    disk.cut(len(disk.writes))
    assert finish(disk) == finish(disk, early=True) == disk.new
    assert disk.path.read_bytes() == disk.after


@every_sector
@pytest.mark.parametrize("writes", [3, MIDWAY, -1, None])
def test_an_early_kit_needs_the_true_sector_size(converting, sector, writes):
    disk = converting("encrypt", sector)
    disk.save_kit(disk.document(early=True))
    disk.cut(writes)

    assert "Give --sector-size" in disk.refused()
    assert "sectors of" in disk.refused("--sector-size", 512 + 4096 - sector)
    disk.recover("--sector-size", sector)
    assert disk.content() == disk.content(disk.after)


@every_action
def test_another_kit_or_disk_is_refused(converting, action):
    disk = converting(action)
    disk.cut(MIDWAY)
    assert "sectors of 512 bytes" in disk.refused("--sector-size", 4096)

    other = disk.document() | {"key": ANOTHER_KEY}
    other["conversion"]["id"] = "00" * 16
    for document in (other, at_rest(disk, disk.new or bytes.fromhex(ANOTHER_KEY))):
        disk.save_kit(document)
        assert "a conversion that this kit is not for" in disk.refused()

    disk.save_kit()
    disk.patch(disk.size, bytes(4096))
    assert f"is for a disk of {disk.size} bytes" in disk.refused()
    disk.save_kit(disk.document(early=True))
    assert "does not fit a disk of" in disk.refused("--sector-size", 512)
    disk.path.write_bytes(b"")
    assert "not a whole disk" in disk.refused("--sector-size", 512)

    disk.save_kit()
    disk.path.write_bytes(random.Random(1).randbytes(disk.size))
    assert "does not fit this disk" in disk.refused()


@every_action
def test_a_key_that_was_mistyped_converts_nothing(converting, action):
    disk = converting(action)
    disk.cut(MIDWAY)
    file = disk.kit / "kit.json"
    bare = file.read_text()
    kit.save(disk.document(), disk.kit)
    saved = file.read_text()

    for key in filter(None, (disk.old, disk.new)):
        file.write_text(saved.replace(key.hex(), "ff" + key.hex()[2:]))
        assert "do not match its checksum" in disk.refused()
    file.write_text(bare.replace(key.hex(), "ff" + key.hex()[2:]))
    assert "does not open the disk's partition table" in disk.refused()


@every_action
def test_a_journal_that_is_damaged_beyond_a_power_cut_is_refused(converting, action):
    disk = converting(action)
    disk.cut(MIDWAY)
    disk.patch(disk.journal.start + 8192, b"rot")
    assert "The journal's copy of byte" in disk.refused()

    for slot in (0, 4096):
        disk.patch(disk.journal.start + slot + 60, b"rot")
    assert "journal is lost" in disk.refused()


@pytest.mark.parametrize("rounds", [300, pytest.param(5000, marks=pytest.mark.long)])
def test_a_record_of_nonsense_is_refused_with_nothing_written(converting, rounds):
    chance, disks = random.Random(rounds), [converting(action, 4096) for action in ACTIONS]
    numbers = (1, 511, 8192, disks[0].size + 4096, 1 << 40, (1 << 63) - 4096, (1 << 64) - 4096)
    for _ in range(rounds):
        disk = chance.choice(disks)
        disk.cut(MIDWAY)
        disk.patch(disk.journal.start, chance.randbytes(8192))
        field = chance.choice(("length", "disk_bytes", "position"))
        wrong = {"sequence": chance.choice((7, 8, (1 << 64) - 1)), "position": 0}
        wrong[field] = chance.choice(numbers)
        disk.patch(*disk.slot(copy=bytes(chance.choice((0, 1, 4096))), **wrong))
        before = disk.path.read_bytes()

        with pytest.raises(FalseworkError, match="Nothing was written"):
            finish(disk, early=chance.random() < 0.5)
        assert disk.path.read_bytes() == before


def test_a_kit_is_read_as_editors_save_it(converting):
    disk = converting()
    kit.save(disk.document(), disk.kit)
    file, original = disk.kit / "kit.json", kit.Kit.load(disk.kit)
    text = file.read_text().replace("\n", "\r\n").replace(disk.new.hex(), disk.new.hex().upper())
    text = text.replace('"sector_size": 512', '"sector_size": 512.0')
    for encoding in ("utf-8-sig", "utf-16"):
        file.write_text(text, encoding=encoding)
        assert kit.Kit.load(disk.kit) == original


def test_a_damaged_kit_is_refused_by_the_name_of_its_fault(converting):
    disk = converting()
    disk.cut(MIDWAY)
    paths = ("version", "key", "disk", "disk.size_bytes", "disk.sector_size", "conversion.id")
    paths += ("conversion.new_key", "conversion.journal", "conversion.journal.offset", "spare_keys")
    for path, junk in itertools.product(paths, ("", "abcd", -1, 1.5, 1 << 70, [0])):
        parent = document = disk.document()
        *above, name = path.split(".")
        for step in above:
            parent = parent[step]
        parent[name] = junk
        with pytest.raises(FalseworkError, match=name):
            kit.Kit.parse(document)

    (disk.kit / "kit.json").write_text(json.dumps(disk.document(), indent=1)[:30])
    assert "is not JSON: Expecting value (line 3, column 14)." in disk.refused()
