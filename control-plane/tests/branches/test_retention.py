import random
import threading
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.db.models import F

from falsework_control.accounts.models import UsageRecord
from falsework_control.branches import reconcile
from falsework_control.branches.models import BranchVersion, Family
from falsework_control.frame.locks import BusyError
from falsework_control.images import collection
from falsework_control.images.reconcile import collect_garbage
from harness.branches import cat, create, edit, files, fork, log, merge, put
from harness.races import race
from harness.store import MIB, add_image, disk, exported
from harness.workflows import settle


def noise(seed):
    return random.Random(seed).randbytes(MIB)


def test_a_rule_spares_the_head_snapshots_and_a_base_while_it_is_needed(terry):
    create(terry, "web", retention={"keep_versions": 2})
    versions = {n: put(terry, "web", "/f", b"%d" % n) for n in range(2, 8)}
    fork(terry, "web", "snap", at="3", kind="snapshot")

    settle()

    assert log(terry, "web") == [7, 6, 3]
    assert cat(terry, "web", "/f", at=versions[3]["created_at"]) == b"3"
    assert cat(terry, "web", "/f", at=versions[4]["created_at"]) == 404
    assert cat(terry, "snap", "/f") == b"3"

    terry.delete("/branches/snap", expect=204)
    reconcile.review_versions()
    settle()
    assert log(terry, "web") == [7, 6]


def test_days_count_from_when_a_version_was_replaced(terry):
    create(terry, "web")
    put(terry, "web", "/f", b"2")
    month = timedelta(days=30)
    BranchVersion.objects.update(
        created_at=F("created_at") - month, replaced_at=F("replaced_at") - month
    )
    put(terry, "web", "/f", b"3")

    def kept(**rule):
        terry.patch("/branches/web", {"retention": rule}, expect=200)
        settle()
        return log(terry, "web")

    assert kept(keep_days=7, keep_versions=3) == kept() == [3, 2, 1]
    assert kept(keep_days=7) == [3, 2]


def test_forks_still_merge_once_their_source_is_gone(terry):
    create(terry, "web")
    put(terry, "web", "/f", b"")
    for name in ("one", "two"):
        fork(terry, "web", name)
    terry.delete("/branches/web", expect=204)
    edit(terry, "one", {"op": "remove", "path": "/f"})
    collect_garbage()

    merge(terry, "one", "two")

    assert files(terry, "two") == {}
    for name in ("one", "two"):
        terry.delete(f"/branches/{name}", expect=204)
    assert (BranchVersion.objects.count(), Family.objects.count()) == (0, 0)


def test_collection_frees_replaced_unversioned_files_and_spares_all_else(terry, store):
    add_image(terry, "os")
    create(terry, "web")
    put(terry, "web", "/f", noise(1))
    put(terry, "web", "/f", b"small")
    create(terry, "keys", kind="unversioned")
    before = store.bytes_on_disk()
    put(terry, "keys", "/f", noise(2))
    put(terry, "keys", "/f", b"small")

    collect_garbage()

    assert store.bytes_on_disk() < before + MIB // 4
    assert (cat(terry, "web", "/f", at=2), cat(terry, "keys", "/f")) == (noise(1), b"small")
    assert exported(terry, "os") == disk()


def test_no_collection_begins_while_a_root_is_on_its_way(transactional_db, store, monkeypatch):
    monkeypatch.setattr(collection, "PATIENCE", "50ms")
    holding, tried = threading.Event(), threading.Event()

    def write():
        with transaction.atomic():
            collection.hold_off()
            holding.set()
            tried.wait()
        connection.close()

    writer = threading.Thread(target=write)
    writer.start()
    holding.wait()
    try:
        with pytest.raises(BusyError):
            collection.run()
    finally:
        tried.set()
        writer.join()
    collection.run()


def test_collections_beside_writers_lose_nothing(transactional_db, terry):
    for name in ("0", "1"):
        create(terry, name, kind="unversioned")
    finished = []

    def work(index):
        if index == 2:
            while len(finished) < 2:
                collection.run()
            return
        try:
            for n in range(15):
                # Content comes back while it is garbage.
                content = noise(n % 3)[: 100_000 + index]
                put(terry.twin(), index, "/f", content)
                assert cat(terry.twin(), index, "/f") == content
        finally:
            finished.append(index)

    race(3, work)


def test_history_counts_in_quota_and_usage_until_it_expires(terry, project):
    project.update(quota_limits={"branch_bytes": 2 * MIB, "branches": 1})
    create(terry, "web")
    for seed in (1, 2):
        put(terry, "web", "/f", noise(seed))

    def metered():
        settle()
        return UsageRecord.objects.get(item="branch-gib", ended_at=None).quantity * 1024

    assert put(terry, "web", "/f", b"x", expect=409)["quota"] == "branch_bytes"
    assert fork(terry, "web", "more", expect=409)["quota"] == "branches"
    assert metered() == 2
    terry.patch("/branches/web", {"retention": {"keep_versions": 1}}, expect=200)
    assert metered() == 1
    put(terry, "web", "/f", b"x")

    terry.delete("/branches/web", expect=204)
    settle()
    assert not UsageRecord.objects.filter(ended_at=None).exists()
