from collections import Counter

from harness.clients import Api
from harness.keys import public_key
from harness.races import race


def add_key(api, name, **options):
    return api.post("/ssh-keys", {"name": name, "public_key": public_key()}, **options)


def test_a_quota_holds_under_racing_requests(transactional_db, operator, member):
    operator.patch("/projects/default/quotas", {"limits": {"ssh_keys": 5}}, expect=200)

    replies = race(24, lambda n: add_key(Api(member.token), f"key-{n}").json())

    assert Counter(reply.get("code") for reply in replies) == {None: 5, "quota-exceeded": 19}
    quotas = member.get("/projects/default/quotas").json()["quotas"]
    assert {"name": "ssh_keys", "limit": 5, "used": 5} in quotas


def test_deleting_frees_a_quota_and_null_lifts_it(operator, member):
    operator.patch("/projects/default/quotas", {"limits": {"ssh_keys": 1}}, expect=200)
    add_key(member, "a", expect=201)
    assert "1 in use" in add_key(member, "b", expect=409).json()["detail"]
    member.delete("/ssh-keys/a", expect=204)
    add_key(member, "b", expect=201)
    operator.patch("/projects/default/quotas", {"limits": {"ssh_keys": None}}, expect=200)
    add_key(member, "c", expect=201)


def test_a_project_is_deleted_only_when_empty(operator, outsider):
    add_key(outsider, "key", expect=201)
    assert "SSH keys" in operator.delete("/projects/other", expect=409).json()["detail"]
    outsider.delete("/ssh-keys/key", expect=204)
    operator.delete("/projects/other", expect=204)
    outsider.get("/caller", expect=401)
    operator.delete("/projects/default", expect=409)


def test_a_name_is_looked_up_in_the_callers_project_first(operator, other_project):
    operator.post("/projects", {"name": "third"}, expect=201)
    for project in ("other", "third"):
        add_key(operator, "key", project=project, expect=201)
    assert operator.get("/ssh-keys/key", expect=409).json()["code"] == "ambiguous-name"
    assert operator.get("/ssh-keys/key", project="third").json()["project"] == "third"
    add_key(operator, "key", expect=201)
    assert operator.get("/ssh-keys/key").json()["project"] == "default"


def test_a_role_in_one_project_gives_nothing_in_another(operator, other_project, stranger):
    account = {"name": "ada", "password": "a long password"}
    operator.post("/users", account, expect=201)
    operator.put("/projects/default/members/ada", {"role": "viewer"}, expect=200)
    operator.put("/projects/other/members/ada", {"role": "admin"}, expect=200)
    add_key(operator, "key", expect=201)
    operator.post("/webhooks", {"name": "hook", "url": "https://hooks.example"}, expect=201)
    reply = stranger.post("/auth/login", {"username": "ada", "password": account["password"]})
    ada = Api(reply.cookies["falsework_session"].value)

    ada.get("/ssh-keys/key", expect=200)
    ada.delete("/ssh-keys/key", expect=403)
    add_key(ada, "new", project="default", expect=403)
    ada.put("/projects/default/members/ada", {"role": "admin"}, expect=403)
    ada.post("/tokens", {"role": "member"}, project="default", expect=403)
    assert ada.items("/webhooks") == []
    assert ada.items("/audit-entries", operation="create_ssh_key") == []
    add_key(ada, "new", project="other", expect=201)


def test_a_write_by_name_never_falls_through_to_another_project(operator, outsider):
    add_key(operator, "key", expect=201)
    theirs = add_key(outsider, "key", expect=201).json()
    operator.delete("/ssh-keys/key", expect=204)

    refusal = operator.delete("/ssh-keys/key", expect=409).json()

    assert (refusal["code"], "--project" in refusal["detail"]) == ("other-project", True)
    operator.get("/ssh-keys/key", expect=200)
    operator.delete(f"/ssh-keys/{theirs['id']}", expect=204)
    add_key(outsider, "key", expect=201)
    operator.delete("/ssh-keys/key?project=other", expect=204)
