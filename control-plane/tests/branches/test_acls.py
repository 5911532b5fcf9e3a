import hashlib

import pytest

from falsework_control.accounts.credentials import issue_token, open_session
from falsework_control.accounts.models import Membership
from harness.branches import (
    acl,
    cat,
    create,
    edit,
    fork,
    grant,
    log,
    merge,
    outcome,
    put,
    roll_back,
    search,
    tar,
    upload,
)
from harness.clients import Api

SECRET = b"the launch is in May"


def test_terry_revokes_an_old_version_from_sally(terry, sally, operator):
    """Pfaff, section 5.3.3."""
    create(terry, "docs")
    put(terry, "docs", "/plan", SECRET)
    fork(sally, "docs", "hers")
    grant(terry, "docs", {"user:terry": "rwc"}, "file-acl", path="/plan")
    assert (cat(sally, "docs", "/plan"), cat(sally, "docs", "/plan", at=2)) == (403, SECRET)

    grant(terry, "docs", {"user:terry": "r"}, "version-acl", path="/plan", at=2)

    assert log(terry, "docs") == [3, 2, 1]
    assert (cat(sally, "docs", "/plan", at=2), cat(terry, "docs", "/plan", at=2)) == (403, SECRET)
    assert cat(operator, "docs", "/plan", at=2) == SECRET

    # Nor does any way round lead to it, even in a branch of her own.
    fork(sally, "docs", "snap", at="2", kind="snapshot")
    fork(sally, "docs", "empty", at="1")
    merge(sally, "hers", "empty", expect=None)
    edit(sally, "hers", {"op": "set", "path": "/plan", "mode": 0o444}, expect=403)
    grant(sally, "hers", {"user:sally": "rwc"}, "file-acl", path="/plan", expect=403)
    grant(sally, "hers", {"everyone": "r"}, "version-acl", path="/plan", expect=403)
    edit(sally, "hers", {"op": "link", "path": "/link", "to": "/plan"}, expect=None)
    edit(sally, "hers", {"op": "move", "path": "/plan", "to": "/moved"}, expect=None)
    for branch in ("hers", "snap", "empty"):
        assert {cat(sally, branch, path) for path in ("/plan", "/link", "/moved")} <= {403, 404}
    sally.get("/branches/snap/archive", expect=403)
    digest = hashlib.sha256(SECRET).hexdigest()
    assert search(sally, text="launch") == search(sally, sha256=digest) == []
    assert ("docs", "/plan") in search(terry, sha256=digest)

    # The rule that the present ACL governs the past would fail here.
    put(terry, "docs", "/plan", b"nothing to see")
    grant(terry, "docs", {"user:terry": "rwc", "user:sally": "r"}, "file-acl", path="/plan")
    assert [cat(sally, "docs", "/plan", at=n) for n in (2, 3, 5)] == [403, 403, b"nothing to see"]

    grant(terry, "docs", {"everyone": "r"}, "version-acl", path="/plan", at=2)
    assert cat(sally, "snap", "/plan") == SECRET


def test_a_versions_creator_keeps_c_and_may_pass_it_on(terry, sally, viewer):
    create(terry, "docs")
    put(terry, "docs", "/f", SECRET)
    grant(terry, "docs", {}, "version-acl", path="/f")
    assert cat(terry, "docs", "/f") == 403

    grants = {"project:default": "c"}
    assert grant(terry, "docs", grants, "version-acl", path="/f")["creator"] == "user:terry"

    grant(viewer, "docs", {}, "version-acl", path="/f", expect=403)
    grant(sally, "docs", {"user:sally": "r"}, "version-acl", path="/f")
    assert cat(sally, "docs", "/f") == SECRET


def test_without_o_no_route_shows_the_past_even_through_a_fork(terry, sally):
    create(terry, "docs")
    put(terry, "docs", "/plan", SECRET)
    put(terry, "docs", "/plan", b"clean")
    fork(terry, "docs", "open", acl=acl({"project:default": "nwo"}))
    grant(terry, "docs", {"user:terry": "nwo", "user:sally": "nw"})
    fork(sally, "docs", "hers")

    for route in ("content", "file", "files", "archive", "changes", "file-acl", "version-acl"):
        sally.get(f"/branches/docs/{route}", path="/plan", at=2, expect=403)
    for route in ("versions/2", "versions/2/conflicts", "changes"):
        sally.get(f"/branches/docs/{route}", expect=403)
    sally.get("/branches/hers/changes", from_branch="docs", from_at=2, expect=403)
    fork(sally, "docs", "old", at="2", expect=403)
    merge(sally, "docs", "hers", at="2", expect=403)
    roll_back(sally, "docs", 2, expect=403)
    assert log(sally, "docs") == [3]

    for branch in ("hers", "open"):
        assert (log(sally, branch), cat(sally, branch, "/plan", at=2)) == ([4], 404)
        assert len(sally.items(f"/branches/{branch}/revisions", path="/plan")) == 1
        fork(sally, branch, "old", at="2", expect=404)
        roll_back(sally, branch, 2, expect=404)
    assert cat(terry, "open", "/plan", at=2) == SECRET


def test_each_kind_grants_the_project_its_due(terry, sally, viewer, admin, outsider):
    for kind in ("shared", "private", "unversioned"):
        create(terry, kind, kind=kind)

    def rights(api):
        return {branch["name"]: branch["rights"] for branch in api.items("/branches")}

    assert rights(terry) == dict.fromkeys(("shared", "private", "unversioned"), "nwoc")
    assert rights(sally) == {"shared": "nwo", "private": "no"}
    assert rights(viewer) == {"shared": "no", "private": "no"}
    assert rights(admin) == {"shared": "nwoc", "private": "noc", "unversioned": "c"}
    assert rights(outsider) == {}
    put(sally, "private", "/f", b"", expect=403)
    sally.delete("/branches/shared", expect=403)
    grant(sally, "shared", {}, expect=403)
    assert cat(admin, "unversioned", "/f") == 403


def test_a_hidden_branch_is_a_404_and_its_copies_are_hidden_too(terry, sally):
    create(terry, "open")
    fork(terry, "open", "hidden", acl=acl({"user:terry": "nwo"}))
    put(terry, "hidden", "/plan", SECRET, message="May")
    fork(terry, "hidden", "copy", kind="snapshot")

    for name in ("hidden", "copy"):
        sally.get(f"/branches/{name}", expect=404)
        sally.get("/branches/open/changes", from_branch=name, expect=404)
        merge(sally, name, "open", expect=404)
    assert search(sally, path="*") == [("open", "/")]
    assert "plan" not in sally.get("/events").text
    assert "May" not in sally.get("/events").text

    grant(terry, "copy", {"user:sally": "no"})
    assert sally.get("/branches/copy").json()["source"] is None


def test_sharing_with_another_project_takes_an_admin(terry, admin, operator, outsider):
    create(terry, "base")
    put(terry, "base", "/f", b"base")
    shared = {"user:terry": "nwo", "project:other": "n"}
    grant(terry, "base", shared, expect=403)
    grant(admin, "base", {"everyone": "n"}, expect=403)
    grant(admin, "base", {"project:other": "nc"}, expect=422)
    assert "not a member" in grant(admin, "base", {"user:other-admin": "n"}, expect=422)["detail"]
    grant(admin, "base", shared)
    grant(terry, "base", shared | {"project:default": "n"})

    put(outsider, "base", "/f", b"x", project="other", expect=403)
    outsider.get("/branches/base/acl", expect=403)
    assert fork(outsider, "base", "theirs")["project"] == "other"
    put(outsider, "theirs", "/f", b"theirs")
    assert (cat(outsider, "base", "/f"), cat(terry, "theirs", "/f")) == (b"base", 404)

    grant(operator, "base", {"everyone": "nw"})
    put(outsider, "base", "/f", b"x", project="other")
    audited = admin.items("/audit-entries", operation="set_branch_acl")
    assert [entry["status"] for entry in audited] == [200, 200, 200, 422, 422, 403, 403]
    assert len(terry.items("/events", type="branch.acl-changed")) == 3


def test_roles_and_tokens_bound_what_an_acl_grants(terry, project, other_project):
    branch = create(terry, "mine", acl=acl({"user:terry": "nwo"}))["id"]
    Membership.objects.create(user=terry.user, project=other_project, role="member")
    reading = Api(issue_token(terry.user, "viewer", project)[1])
    elsewhere = Api(issue_token(terry.user, "member", other_project)[1])
    session = Api(open_session(terry.user)[1])

    assert reading.get("/branches/mine").json()["rights"] == "no"
    elsewhere.get("/branches/mine", expect=404)
    put(session, branch, "/f", b"")

    terry.user.memberships.filter(project=project).update(role="viewer")
    put(session, branch, "/f", b"", expect=403)
    grant(session, branch, {}, "version-acl", path="/f", expect=403)
    terry.user.memberships.filter(project=project).delete()
    session.get("/branches/mine", expect=404)


def test_a_directorys_acl_holds_on_every_route(terry, sally):
    create(terry, "docs")
    edit(terry, "docs", {"op": "mkdir", "path": "/hr"})
    grant(terry, "docs", {"user:terry": "rwc"}, "file-acl", path="/hr")
    fork(terry, "docs", "mine")
    put(terry, "docs", "/hr/layoffs", SECRET)
    put(terry, "mine", "/hr/layoffs", b"other")
    number = merge(terry, "mine", "docs")["number"]
    fork(sally, "docs", "hers")

    assert cat(sally, "docs", "/hr/layoffs") == cat(sally, "hers", "/hr/layoffs") == 403
    put(sally, "hers", "/hr/new", b"", expect=403)
    grant(sally, "hers", {}, "file-acl", path="/hr", expect=403)
    roll_back(sally, "docs", 2, expect=403)
    assert outcome(sally, upload(sally, "docs", tar({"hr/x": b""})))["error"]["code"] == "forbidden"
    conflicts = f"/branches/docs/versions/{number}/conflicts"
    assert "layoffs" in terry.get(conflicts).text
    for reply in (
        sally.get(conflicts),
        sally.get("/branches/docs/changes", from_at=1),
        sally.get("/branches/docs/files", path="/hr"),
        sally.get("/branches/docs/archive"),
        sally.get("/branch-findings", path="*"),
    ):
        assert "layoffs" not in reply.text
    assert "size_bytes" not in sally.get("/branches/docs/revisions", path="/hr/layoffs").text


def test_an_acl_follows_a_rename_and_outlives_whom_it_names(terry, sally):
    create(terry, "docs")
    grant(terry, "docs", {"user:SALLY": "on"})
    sally.user.update(name="sal")
    assert terry.get("/branches/docs/acl").json()["acl"] == acl({"user:sal": "no"})

    gone = {f"user:{sally.user.id}": "no"}
    sally.user.delete()
    assert grant(terry, "docs", gone)["acl"] == acl(gone)


def test_a_bad_acl_is_named(terry):
    create(terry, "docs")
    for grants, words in [
        ({"user:nobody": "n"}, "no user 'nobody'"),
        ({"terry": "n"}, "pattern"),
        ({"user:terry": "r"}, "letters nwoc"),
        ({"user:terry": "w"}, "need n"),
        ({"user:terry": "n", "user:Terry": "n"}, "twice"),
    ]:
        assert words in grant(terry, "docs", grants, expect=422)["detail"]


@pytest.mark.parametrize("loss", ["right", "membership"])
def test_an_import_fails_if_its_user_loses_the_right_meanwhile(terry, sally, loss):
    create(terry, "docs")
    job = upload(sally, "docs", tar({"f": b""}))
    if loss == "right":
        grant(terry, "docs", {"project:default": "no"})
    else:
        sally.user.memberships.all().delete()

    assert outcome(terry, job)["error"] == {"code": "forbidden", "message": "The import failed."}
    assert log(terry, "docs") == [1]
