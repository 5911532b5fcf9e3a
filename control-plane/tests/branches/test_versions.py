import base64

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from falsework_control.branches import trees
from falsework_control.branches.models import BranchVersion
from harness.branches import cat, create, edit, files, fork, log, pages, put, roll_back, search
from harness.races import race


def test_every_change_is_a_version_that_its_number_and_its_time_find(terry):
    create(terry, "web")
    versions = [put(terry, "web", "/etc/motd", b"%d" % n, message=f"Try {n}") for n in range(3)]

    assert [(one["number"], one["author"]) for one in versions] == [(n, "terry") for n in (2, 3, 4)]
    for n, version in enumerate(versions):
        assert version["parents"] == [{"branch_id": version["branch_id"], "number": n + 1}]
        for at in (version["number"], version["created_at"]):
            assert cat(terry, "web", "/etc/motd", at=at) == b"%d" % n
    assert cat(terry, "web", "/etc/motd", at="8000-01-01") == b"2"
    assert [cat(terry, "web", "/etc/motd", at=at) for at in (1, 9, "2001-01-01")] == [404] * 3
    assert cat(terry, "web", "/etc/motd", at="yesterday") == 422
    assert cat(terry, "web", "/etc/motd", at=versions[0]["root"]) == 422
    assert edit(terry, "web", {"op": "mkdir", "path": "/etc"}) == versions[-1]
    assert len(terry.items("/events", type="branch.version-added")) == 3


def test_edits_land_together_or_not_at_all(terry):
    create(terry, "web")
    edits = [
        {"op": "put", "path": "/a", "content": base64.b64encode(b"a").decode(), "mode": 0o600},
        {"op": "move", "path": "/a", "to": "/d/b"},
        {"op": "link", "path": "/c", "to": "/d/b"},
        {"op": "symlink", "path": "/s", "target": "d/b"},
        {"op": "set", "path": "/c", "uid": 7, "mtime": "2020-01-01", "xattrs": {"user.x": "eA=="}},
    ]
    refused = edit(terry, "web", *edits, {"op": "remove", "path": "/d"}, expect=409)
    assert (refused["code"], log(terry, "web")) == ("not-empty", [1])

    edit(terry, "web", *edits)

    file = terry.get("/branches/web/file", path="/d/b", expect=200).json()
    assert (file["mode"], file["uid"], file["links"], file["size_bytes"]) == (0o600, 7, 2, 1)
    assert (file["creator"], file["xattrs"]) == ("user:terry", {"user.x": "eA=="})
    assert file["mtime"].startswith("2020-01-01T00:00:00")
    listed = pages(terry, "/branches/web/files", limit=1)
    assert [(one["path"], one["target"]) for one in listed] == [
        ("/c", None),
        ("/d", None),
        ("/s", "d/b"),
    ]


def test_bad_input_is_named(terry):
    create(terry, "web")
    for wrong, words in [
        ({"op": "move", "path": "/a"}, "move needs to"),
        ({"op": "mkdir", "path": "/a", "mode": 1}, "mkdir takes no mode"),
        ({"op": "acl", "path": "/a"}, "edits.0.op"),
        ({"op": "put", "path": "/a", "upload": "0" * 32}, "upload"),
        ({"op": "put", "path": "/a", "content": "*"}, "ase64"),
        ({"op": "mkdir", "path": "/a/../b"}, ".."),
        ({"op": "mkdir", "path": "/" + "n" * 256}, "255"),
    ]:
        assert words in edit(terry, "web", wrong, expect=422)["detail"]
    assert put(terry, "web", "/big", bytes(4 * 2**20 + 1), expect=413)["code"] == "too-large"
    terry.get("/branches/web/files", cursor="WzEsIDdd", expect=422)
    terry.get("/branch-findings", size=1, expect=422)


def test_a_download_is_an_attachment_and_may_be_a_part(terry):
    create(terry, "web")
    put(terry, "web", '/a"\n.html', b"<script>")

    reply = terry.get("/branches/web/content", path='/a"\n.html', offset=1, length=6)

    assert (reply.getvalue(), reply["Content-Length"]) == (b"script", "6")
    assert reply["Content-Type"] == "application/octet-stream"
    assert reply["Content-Disposition"] == "attachment; filename*=UTF-8''a%22%0A.html"


def test_a_fork_adds_one_row_and_its_history_goes_on_into_its_source(terry):
    create(terry, "web")
    second = put(terry, "web", "/f", b"2")

    def queries(name):
        with CaptureQueriesContext(connection) as captured:
            fork(terry, "web", name)
        return len(captured)

    few = queries("early")
    for n in range(3, 9):
        put(terry, "web", "/f", b"%d" % n)
    rows = BranchVersion.objects.count()
    assert (queries("late"), BranchVersion.objects.count()) == (few, rows + 1)

    assert fork(terry, "late", "past", at=second["created_at"])["source"] == "web"
    put(terry, "past", "/f", b"mine")
    assert log(terry, "past") == [4, 3, 2, 1]
    assert [cat(terry, "past", "/f", at=n) for n in (2, 3, 4)] == [b"2", b"2", b"mine"]
    assert cat(terry, "web", "/f", at=4) == b"4"

    terry.delete("/branches/web", expect=204)
    assert (log(terry, "past"), cat(terry, "late", "/f")) == ([4, 3], b"8")


def test_a_snapshot_is_read_like_a_branch_and_never_changes(terry, operator):
    create(terry, "web")
    put(terry, "web", "/f", b"then")
    assert "write" not in fork(terry, "web", "monday", kind="snapshot")["actions"]
    put(terry, "web", "/f", b"now")

    assert cat(terry, "monday", "/f") == b"then"
    assert put(operator, "monday", "/f", b"x", expect=409)["code"] == "read-only"
    roll_back(terry, "monday", 1, expect=409)


def test_an_unversioned_branch_has_no_past(terry):
    create(terry, "keys", kind="unversioned")
    old = put(terry, "keys", "/seed", b"1")
    put(terry, "keys", "/seed", b"2")

    assert (log(terry, "keys"), BranchVersion.objects.count()) == ([3], 1)
    assert [cat(terry, "keys", "/seed", at=at) for at in (2, old["created_at"])] == [409, 409]
    for kind in ("private", "snapshot"):
        assert fork(terry, "keys", "copy", kind=kind, expect=409)["code"] == "unversioned"
    assert roll_back(terry, "keys", 2, expect=409)["code"] == "unversioned"


def test_a_roll_back_is_a_new_version_of_one_path_or_of_all(terry):
    create(terry, "web")
    for path, content in [("/a", b"1"), ("/b", b"1"), ("/a", b"2"), ("/b", b"2"), ("/c", b"2")]:
        put(terry, "web", path, content)

    roll_back(terry, "web", 3, path="/a")
    assert files(terry, "web") == {"/a": b"1", "/b": b"2", "/c": b"2"}
    assert roll_back(terry, "web", 3)["number"] == 8
    assert files(terry, "web") == {"/a": b"1", "/b": b"1"}
    assert cat(terry, "web", "/c", at=6) == b"2"


def test_diffs_between_versions_and_between_branches(terry):
    create(terry, "web")
    for path in ("/a", "/b", "/a"):
        put(terry, "web", path, b"%d" % len(log(terry, "web")))
    fork(terry, "web", "mine")
    edit(terry, "mine", {"op": "move", "path": "/b", "to": "/c"})

    def diff(branch, **query):
        listed = pages(terry, f"/branches/{branch}/changes", limit=1, **query)
        return [(one["change"], one["path"]) for one in listed if one["path"] != "/"]

    assert diff("web") == [("modified", "/a")]
    assert diff("web", at=3, from_at=1) == [("added", "/a"), ("added", "/b")]
    assert diff("mine", from_branch="web") == [("removed", "/b"), ("added", "/c")]


@pytest.mark.parametrize("batch", [2, 200])
def test_a_files_history_has_only_the_versions_that_changed_it(terry, monkeypatch, batch):
    monkeypatch.setattr(trees, "MOST_ROOTS", batch)
    create(terry, "web")
    for path, content in [("/f", b"1"), ("/other", b""), ("/f", b"22")]:
        put(terry, "web", path, content)
    fork(terry, "web", "mine")
    edit(terry, "mine", {"op": "remove", "path": "/f"})

    revisions = pages(terry, "/branches/mine/revisions", path="/f", limit=2)

    sizes = [
        (one["version"]["number"], one["file"] and one["file"]["size_bytes"]) for one in revisions
    ]
    assert sizes == [(6, None), (4, 2), (2, 1)]


def test_search_asks_once_for_each_tree_and_goes_on_over_pages(terry, monkeypatch):
    for name in ("a", "b", "c"):
        create(terry, name)
        put(terry, name, f"/etc/{name}.conf", b"port = 22" if name < "c" else b"")
    fork(terry, "a", "twin")
    asked, ask = [], trees.search
    monkeypatch.setattr(trees, "search", lambda *words: asked.append(words[1]) or ask(*words))
    monkeypatch.setattr("falsework_control.branches.search.TREES_PER_PAGE", 1)

    found = search(terry, text="port")

    assert found == [("a", "/etc/a.conf"), ("b", "/etc/b.conf"), ("twin", "/etc/a.conf")]
    assert len(asked) == 3
    assert search(terry, path="*.conf", branch="c") == [("c", "/etc/c.conf")]


def test_racing_writers_all_land_and_one_wins_a_compare_and_swap(transactional_db, terry):
    create(terry, "web")

    race(8, lambda n: [put(terry.twin(), "web", f"/{n}/{m}", b"%d" % n) for m in range(3)])

    assert files(terry, "web") == {f"/{n}/{m}": b"%d" % n for n in range(8) for m in range(3)}
    assert log(terry, "web") == list(range(25, 0, -1))

    replies = race(4, lambda n: put(terry.twin(), "web", f"/w{n}", b"", None, expected_version=25))
    assert sorted(reply.get("code", "") for reply in replies) == ["", *["version-mismatch"] * 3]
