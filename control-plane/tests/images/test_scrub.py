import random

import pytest

from falsework.commands import store as command
from falsework_control.images import reconcile
from harness import branches
from harness.store import MIB, add_image, disk

NOISE = random.Random(7).randbytes(1000)


@pytest.fixture(autouse=True)
def _in_a_hurry(monkeypatch, settings):
    settings.RATE_LIMIT = 0
    monkeypatch.setattr(command, "POLL_SECONDS", 0.05)


def rot(store, sample):
    (pack,) = [path for path in store.folder.glob("packs/*") if sample in path.read_bytes()]
    pack.write_bytes(pack.read_bytes().replace(sample, sample[::-1]))


def test_a_scrub_names_the_versions_and_paths_that_are_lost(falsework, operator, member, store):
    add_image(member, "os", disk(1))
    add_image(member, "os", disk(2))
    branches.create(member, "home")
    number = branches.put(member, "home", "/ann/thesis", NOISE)["number"]
    assert "No scrub" in falsework("store", "scrub", "--last", status=1).stderr
    assert "Bad objects: 0." in falsework("store", "scrub").stderr

    rot(store, disk(2)[MIB : MIB + 32])
    rot(store, NOISE[:32])
    lines = falsework("store", "scrub", status=1).stdout.splitlines()[1:]
    assert sorted(line.split()[1:] for line in lines) == [
        ["branch", f"default/home@{number}", "/ann/thesis"],
        ["image", "default/os@2", "-"],
    ]

    member.delete("/images/os/versions/2", expect=204)
    (left,) = operator.get("/store/scrub", expect=200).json()["damaged"]
    assert [branch["name"] for branch in left["branches"]] == ["home"]
    branches.put(member, "home", "/copy", NOISE)
    assert falsework("store", "scrub", "--json")["damaged"] == []
    assert branches.cat(member, "home", "/ann/thesis") == NOISE


def test_small_packs_are_combined_though_nothing_was_deleted(member, store):
    branches.create(member, "home")
    for number in range(8):
        branches.put(member, "home", f"/{number}", NOISE[number:])

    reconcile.collect_garbage()

    assert len(list(store.folder.glob("packs/*"))) == 1
    assert branches.files(member, "home") == {f"/{n}": NOISE[n:] for n in range(8)}
