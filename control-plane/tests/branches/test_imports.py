import gzip

from django.utils import timezone

from falsework_control.branches import trees
from falsework_control.branches.models import BranchImport
from harness.branches import create, files, log, outcome, put, tar, upload
from harness.workflows import settle

ARCHIVE = tar({"a": b"a", "d/b": b"b"})


def test_pieces_may_be_repeated_and_a_gap_is_named(terry, sally, store):
    create(terry, "web")
    job = terry.post("/branches/web/imports", {"format": "tar", "message": "Hi"}, expect=201).json()
    route = f"/branches/web/imports/{job['id']}"

    def send(api, start, end, **query):
        return api.put(f"{route}/content", content=ARCHIVE[start:end], offset=start, **query).json()

    assert [send(terry, 0, 700)["received_bytes"] for _ in range(2)] == [700, 700]
    assert send(terry, 800, 900)["received_bytes"] == 700
    assert send(sally, 700, 800)["code"] == "not-yours"
    assert [send(terry, 700, None, last=True)["state"] for _ in range(2)] == ["importing"] * 2

    version = outcome(terry, route)["version"]
    assert (version["number"], version["operation"], version["message"]) == (2, "import", "Hi")
    assert files(terry, "web") == {"/a": b"a", "/d/b": b"b"}
    assert store.uploads() == []


def test_replace_removes_only_from_under_its_path(terry):
    create(terry, "web")
    for path in ("/keep", "/srv/old"):
        put(terry, "web", path, b"")

    outcome(terry, upload(terry, "web", gzip.compress(ARCHIVE), path="/srv", replace=True))

    assert files(terry, "web") == {"/keep": b"", "/srv/a": b"a", "/srv/d/b": b"b"}


def test_a_write_during_an_import_lands_too_unless_a_version_was_expected(terry, monkeypatch):
    create(terry, "web")
    edit, waiting = trees.edit, []

    def interrupted(*arguments):
        made = edit(*arguments)
        if waiting:
            put(terry, "web", waiting.pop(), b"")
        return made

    monkeypatch.setattr(trees, "edit", interrupted)
    waiting.append("/meanwhile")
    assert outcome(terry, upload(terry, "web", ARCHIVE))["version"]["number"] == 3
    assert files(terry, "web").keys() == {"/meanwhile", "/a", "/d/b"}

    job = upload(terry, "web", tar({"late": b""}), expected_version=3)
    put(terry, "web", "/first", b"")
    assert outcome(terry, job)["error"]["code"] == "version-mismatch"


def test_an_import_waits_out_a_store_that_is_away(terry, store):
    create(terry, "web")
    job = upload(terry, "web", ARCHIVE)
    store.kill()
    assert put(terry, "web", "/f", b"", expect=503)["code"] == "store-unavailable"
    store.start()

    assert outcome(terry, job)["state"] == "done"


def test_an_import_that_is_cut_short_abandoned_or_orphaned_leaves_nothing(terry, store):
    create(terry, "web")
    terry.post("/branches/web/imports", {"format": "tar", "path": "/a/.."}, expect=422)
    cut = upload(terry, "web", tar({"a": bytes(5000)})[:2000])
    assert outcome(terry, cut)["state"] == "failed"
    abandoned = upload(terry, "web", ARCHIVE)
    BranchImport.objects.update(expires_at=timezone.now())
    assert outcome(terry, abandoned)["error"]["code"] == "expired"
    assert log(terry, "web") == [1]

    upload(terry, "web", ARCHIVE)
    terry.delete("/branches/web", expect=204)

    assert settle()
    assert store.uploads() == []
