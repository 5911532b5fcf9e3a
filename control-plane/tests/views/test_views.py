import pytest

from harness.branches import create, grant
from harness.views import attachment, mount, view


def test_a_view_follows_a_renamed_branch_and_outlasts_a_deleted_one(terry, host):
    web = create(terry, "web")
    made = view(terry, "vm", "web:/srv / read-only", "none /tmp volatile")
    terry.patch("/branches/web", {"name": "www"}, expect=200)
    assert [one["name"] for one in terry.items("/views", branch="www")] == ["vm"]
    assert terry.get("/views/vm").json()["attachments"] == [
        made["attachments"][0] | {"branch": "www"},
        dict.fromkeys(("branch", "branch_id", "branch_kind", "branch_project"))
        | {"at": "/tmp", "path": "/", "mode": "volatile"},
    ]

    terry.delete("/branches/www", expect=204)

    left = terry.get("/views/vm").json()["attachments"][0]
    assert (left["branch"], left["branch_id"]) == (None, web["id"])
    assert mount(terry, "vm", expect=409)["code"] == "branch-gone"
    again = [attachment(f"{web['id']}:/ /old read-only")]
    terry.patch("/views/vm", {"attachments": again}, expect=200)


def test_a_view_neither_names_nor_opens_a_hidden_branch(terry, sally, host):
    create(terry, "secret")
    grant(terry, "secret", {"user:terry": "nwo"})
    view(terry, "vm", "secret:/ / read-write")

    assert "secret" not in sally.get("/views/vm", expect=200).content.decode()
    refusal = view(sally, "mine", "secret:/ / read-only", expect=404)
    assert refusal["errors"][0]["field"] == "attachments.0.branch"
    assert "secret" not in mount(sally, "vm", expect=403)["detail"]
    sally.post("/views/vm/snapshot", {"name": "copy"}, expect=403)
    sally.post("/views/vm/fork", {"name": "copy", "frozen": True}, expect=403)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"at": "home"}, "should match pattern"),
        ({"at": "/home/"}, "Write the path as '/home'"),
        ({"at": "/a/../b"}, "not hold . or .."),
        ({"at": "/" + "é" * 128}, "255 bytes in a name"),
        ({"at": "/a" * 33}, "32 levels"),
        ({"at": "/"}, "More than one attachment is at '/'"),
        ({"mode": "read-write"}, "may have no branch"),
        ({"path": "/etc"}, "takes no path"),
    ],
)
def test_a_bad_attachment_is_named(member, changes, cause):
    attachments = [attachment("none / volatile"), attachment("none /tmp volatile") | changes]
    refusal = member.post("/views", {"name": "vm", "attachments": attachments}, expect=422).json()
    assert cause in refusal["detail"]


def test_only_an_admin_changes_what_another_user_has_mounted(terry, sally, admin, host):
    mount(terry, "vm", "none / volatile")
    same, other = ({"attachments": [attachment(f"none {at} volatile")]} for at in ("/", "/tmp"))

    sally.patch("/views/vm", same | {"description": "Terry's."}, expect=200)
    sally.patch("/views/vm", other, expect=403)
    terry.patch("/views/vm", other, expect=200)
    admin.patch("/views/vm", same, expect=200)
    assert terry.delete("/views/vm", expect=409).json()["detail"] == "It still has mounts."


def test_views_and_mounts_have_quotas_and_events(terry, operator, host):
    operator.patch("/projects/default/quotas", {"limits": {"views": 1, "mounts": 1}}, expect=200)
    mount(terry, "vm", "none / volatile")
    assert view(terry, "more", expect=409)["quota"] == "views"
    assert mount(terry, "more", view="vm", expect=409)["quota"] == "mounts"
    host.sync()
    host.sync()
    terry.delete("/mounts/vm", expect=204)
    terry.delete("/views/vm", expect=204)

    types = {event["type"] for event in terry.items("/events")}
    assert {one for one in types if one.startswith(("view", "mount", "file-host"))} == {
        *("view.created", "view.deleted", "mount.created", "mount.serving", "mount.deleted")
    }
