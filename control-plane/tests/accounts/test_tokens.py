import pytest
from django.utils import timezone

from falsework_control.accounts.models import Token
from harness.clients import Api
from harness.keys import public_key


def make(api, role, project=None, **body):
    query = {"project": project} if project else {}
    made = api.post("/tokens", {"role": role, **body}, expect=201, **query).json()
    return made, Api(made["token"])


def add_key(api, name="key"):
    return api.post("/ssh-keys", {"name": name, "public_key": public_key()}).status_code


def test_a_token_is_shown_once_and_stored_as_a_digest(admin):
    made, _ = make(admin, "viewer")
    assert "token" not in admin.get(f"/tokens/{made['id']}", expect=200).json()
    assert made["token"][5:] not in str(list(Token.objects.values()))


def test_an_operators_token_for_a_project_has_only_that_role_there(operator, other_project):
    _, api = make(operator, "member", "other")
    assert [project["name"] for project in api.items("/projects")] == ["other"]
    assert add_key(api) == 201
    api.get("/users", expect=403)
    api.get("/webhooks", expect=403)
    api.get("/ssh-keys", project="default", expect=404)


def test_revoked_and_expired_tokens_stop_at_once(admin):
    made, api = make(admin, "viewer")
    api.get("/caller", expect=200)
    admin.delete(f"/tokens/{made['name']}", expect=204)
    api.get("/caller", expect=401)

    made, api = make(admin, "viewer")
    Token.objects.filter(id=made["id"]).update(expires_at=timezone.now())
    assert api.get("/caller", expect=401).json()["code"] == "token-expired"


def test_revoking_a_token_ends_those_that_descend_from_it(admin):
    (leaked, thief), (_, sibling) = make(admin, "admin"), make(admin, "admin")
    middle, child = make(thief, "admin")
    _, grandchild = make(child, "viewer")
    for api in (thief, child):
        api.delete(f"/tokens/{leaked['id']}", keep_tokens=True, expect=403)
    thief.delete(f"/tokens/{middle['id']}", keep_tokens=True, expect=204)
    grandchild.get("/caller", expect=200)

    admin.delete(f"/tokens/{leaked['id']}", expect=204)

    grandchild.get("/caller", expect=401)
    sibling.get("/caller", expect=200)


def test_a_token_never_has_more_than_its_user_has_now(operator, member):
    path = f"/projects/default/members/{member.user.name}"
    operator.put(path, {"role": "viewer"}, expect=200)
    assert add_key(member) == 403
    operator.put(path, {"role": "admin"}, expect=200)
    member.get("/webhooks", expect=403)

    operator.delete(path, expect=204)
    operator.put(path, {"role": "member"}, expect=200)
    member.get("/caller", expect=401)


def test_a_demoted_operators_tokens_see_nothing(operator):
    operator.post("/users", {"name": "ops", "operator": True}, expect=201)
    _, whole = make(operator, "operator", user="ops")
    _, scoped = make(operator, "admin", user="ops")
    operator.patch("/users/ops", {"operator": False}, expect=200)
    assert whole.items("/projects") == []
    whole.post("/tokens", {"role": "viewer"}, project="default", expect=404)
    scoped.get("/caller", expect=401)


def test_a_token_makes_nothing_greater_or_longer_lived_than_itself(admin, member):
    admin.post("/tokens", {"role": "operator"}, expect=403)
    admin.post("/tokens", {"role": "viewer", "user": member.user.name}, expect=403)
    member.post("/tokens", {"role": "viewer"}, expect=403)
    parent, api = make(admin, "admin", expires_in_seconds=600)
    child, _ = make(api, "admin", expires_in_seconds=None)
    assert child["expires_at"] == parent["expires_at"]


def test_only_admins_manage_the_tokens_of_others(admin, member, viewer):
    (own,) = viewer.items("/tokens")
    assert len(admin.items("/tokens")) == 3
    member.delete(f"/tokens/{own['id']}", expect=404)
    viewer.delete(f"/tokens/{own['id']}", expect=204)


@pytest.mark.parametrize("header", ["Basic YTpi", "Bearer", "Bearer fws1_0", "Bearer é"])
def test_odd_credentials_are_a_401(stranger, header):
    reply = stranger.get("/projects", headers={"Authorization": header}, expect=401)
    assert reply["WWW-Authenticate"] == "Bearer"
