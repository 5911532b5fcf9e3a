"""Whatever has happened meanwhile, what a host sends can be read afterwards."""

import random

import httpx
import pytest
from django.db import transaction

from falsework_control.branches import trees
from falsework_control.branches.models import Branch, Family
from falsework_control.frame.problems import Invalid
from falsework_control.images import collection
from falsework_control.views import flushing, landing
from harness.branches import cat, create, files, grant, log, merge, pages, put
from harness.clients import api_as
from harness.races import race
from harness.store import MIB
from harness.views import Host, attachment, content, mount, names
from harness.workflows import settle


@pytest.fixture
def vm(terry, sally, host):
    """Sally's mount of Terry's branch, which is at version 2."""
    create(terry, "web")
    put(terry, "web", "/f", b"base")
    made = mount(sally, "vm", "web:/ / read-write")
    host.sync()
    return made


def events(api, kind):
    return [event for event in api.items("/events") if event["type"] == kind]


def unmerged(api):
    (name,) = (name for name in names(api) if "-unmerged-" in name)
    return name


def test_work_becomes_one_version_however_often_it_is_sent(terry, host, vm):
    root = host.write(vm, {"/f": b"mine"})
    host.send()
    put(terry, "web", "/f", b"later")
    host.sync()

    landed = terry.get("/branches/web/versions/3").json()
    assert [landed[key] for key in ("root", "operation", "author")] == [root, "mount", "sally"]
    assert (log(terry, "web"), names(terry)) == ([4, 3, 2, 1], ["web"])
    assert content(host.tree(vm)["root"], "/f") == b"later"


def test_other_changes_are_merged_without_a_snapshot(terry, host, vm):
    host.write(vm, {"/f": None, "/mine": b"mine"})
    put(terry, "web", "/theirs", b"theirs")
    host.sync()

    assert files(terry, "web") == {"/mine": b"mine", "/theirs": b"theirs"}
    assert names(terry) == ["web"]


def test_the_host_wins_a_conflict_and_a_snapshot_keeps_the_other_side(terry, host, vm):
    grant(terry, "web", {"user:terry": "nwo", "user:sally": "nw"})
    create(terry, "web-before-4")
    host.write(vm, {"/f": b"mine"})
    put(terry, "web", "/f", b"theirs")
    host.sync()

    (event,) = events(terry, "branch.writes-merged")
    before = event["data"]["snapshot"]
    assert before.startswith("web-before-4-")
    assert (cat(terry, "web", "/f"), cat(terry, before, "/f")) == (b"mine", b"theirs")
    assert terry.items("/branches/web/versions/4/conflicts")[0]["path"] == "/f"
    assert terry.get(f"/branches/{before}/acl").json() == terry.get("/branches/web/acl").json()


def test_a_host_that_was_away_always_leaves_a_snapshot(terry, host, vm):
    host.write(vm, {"/f": b"mine"}, was_away=True)
    host.sync()

    assert (cat(terry, "web", "/f"), cat(terry, "web-before-3", "/f")) == (b"mine", b"base")
    assert terry.get("/branches/web-before-3").json()["kind"] == "snapshot"


def test_an_unversioned_branch_keeps_both_sides_and_gets_no_snapshot(terry, host):
    create(terry, "keys", kind="unversioned")
    vm = mount(terry, "vm", "keys:/ / read-write")
    host.sync()
    host.write(vm, {"/key": b"mine"}, was_away=True)
    put(terry, "keys", "/key", b"theirs")
    host.sync()

    assert files(terry, "keys") == {"/key": b"theirs", "/key.conflict-alpha-3": b"mine"}
    assert names(terry) == ["keys"]


def test_work_lands_after_its_mount_is_gone_and_over_the_quota(terry, operator, host, vm):
    host.write(vm, {"/big": bytes(MIB)})
    mount(terry, "other", view="vm")
    terry.delete("/mounts/vm", expect=204)
    operator.patch("/projects/default/quotas", {"limits": {"branch_bytes": 1000}}, expect=200)

    assert [tree["full"] for tree in host.sync()["trees"]] == [True]
    assert cat(terry, "web", "/big") == bytes(MIB)


def test_overwriting_fills_the_quota_though_the_tree_does_not_grow(operator, host, vm):
    operator.patch("/projects/default/quotas", {"limits": {"branch_bytes": 2 * MIB}}, expect=200)
    full = []
    for seed in range(2):
        host.write(vm, {"/f": random.Random(seed).randbytes(MIB + MIB // 4)})
        full += [tree["full"] for tree in host.sync()["trees"]]
    assert full == [False, True]


@pytest.mark.parametrize("loss", ["right", "user", "merge"])
def test_work_that_may_not_land_is_kept_and_can_be_merged(terry, sally, host, vm, loss):
    host.write(vm, {"/f": None, "/mine": b"mine"})
    put(terry, "web", "/theirs", b"theirs")

    def refuse(*_):
        raise Invalid("A path is too deep.")

    with pytest.MonkeyPatch.context() as patch:
        if loss == "right":
            grant(terry, "web", {"user:terry": "nwo"})
        elif loss == "user":
            sally.user.delete()
        else:
            patch.setattr(trees, "merge", refuse)
        host.send()
        host.sync()

    kept = unmerged(terry)
    assert files(terry, "web") == {"/f": b"base", "/theirs": b"theirs"}
    assert terry.get(f"/branches/{kept}/acl").json() == terry.get("/branches/web/acl").json()
    assert events(terry, "branch.writes-unmerged")[0]["data"]["branch"] == kept
    assert merge(terry, kept, "web")["conflict_count"] == 0
    assert files(terry, "web") == {"/mine": b"mine", "/theirs": b"theirs"}


def test_work_for_a_deleted_branch_is_kept_under_its_last_acls(terry, sally, viewer, host, vm):
    host.write(vm, {"/mine": b"mine"})
    grant(terry, "web", {"user:terry": "r"}, "version-acl", path="/f")
    grant(terry, "web", {"user:terry": "nwo", "user:sally": "n"})
    terry.delete("/branches/web", expect=204)
    host.sync()
    host.sync()

    kept = unmerged(terry)
    assert files(terry, kept) == {"/f": b"base", "/mine": b"mine"}
    assert (cat(sally, kept, "/f"), names(viewer)) == (403, [])
    terry.delete(f"/branches/{kept}", expect=204)
    assert not Family.objects.exists()


def test_a_project_stays_until_hosts_have_let_go_of_its_branches(outsider, operator, host):
    create(outsider, "web")
    mount(outsider, "vm", "web:/ / read-write")
    host.sync()
    for route in ("/mounts/vm", "/views/vm", "/branches/web"):
        outsider.delete(route, expect=204)

    assert "file host" in operator.delete("/projects/other", expect=409).json()["detail"]
    host.sync()
    host.sync()
    operator.delete("/projects/other", expect=204)
    assert not Family.objects.exists()


def test_a_forgotten_hosts_work_for_an_unknown_branch_goes_to_operators(terry, operator, host, vm):
    host.write(vm, {"/mine": b"mine"})
    for route in ("/mounts/vm", "/branches/web", "/file-hosts/alpha"):
        operator.delete(route, expect=204)
    host.sync()

    (kept,) = operator.items("/branches")
    assert (kept["project"], names(terry)) == ("lost-and-found", [])
    assert cat(operator, kept["id"], "/mine") == b"mine"


def test_nothing_lands_while_a_tree_is_incomplete_or_the_store_is_away(terry, store, host, vm):
    create(terry, "other")
    second = mount(terry, "second", "other:/ / read-write")
    host.sync()
    host.write(vm, {"/mine": b"mine"})
    whole = host.write(second, {"/mine": b"mine"})
    held = host.held[host.tree(second)["id"]]

    held["root"] = "f" * 64
    assert list(host.send()["waiting"].values()) == ["incomplete"] * 2
    held["root"] = whole
    store.kill()
    assert list(host.send()["waiting"].values()) == ["later"] * 2
    store.start()
    assert (log(terry, "web"), log(terry, "other")) == ([2, 1], [1])

    host.sync()
    assert cat(terry, "web", "/mine") == cat(terry, "other", "/mine") == b"mine"


def test_work_that_cannot_land_holds_back_only_its_group(terry, operator, host, vm, monkeypatch):
    create(terry, "other")
    second = mount(terry, "second", "other:/ / read-write")
    host.sync()
    host.write(vm, {"/mine": b"mine"})
    stuck = host.tree(second)["id"]
    host.held[stuck] |= {"base": "e" * 64, "root": "f" * 64, "group": 1}

    assert host.sync(flushed=9)["waiting"] == {stuck: "baseless"}
    assert cat(terry, "web", "/mine") == b"mine"
    collection.run()
    monkeypatch.setattr(flushing, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(flushing, "F", lambda _: 0)
    terry.post("/views/vm/flush", expect=204)
    assert terry.post("/views/second/flush", expect=409).json()["code"] == "host-silent"
    operator.post("/file-hosts/alpha/flush", expect=409)


def test_a_branch_that_is_locked_for_long_holds_back_no_orders(
    transactional_db, terry, host, vm, monkeypatch
):
    monkeypatch.setattr(landing, "PATIENCE", "10ms")
    host.write(vm, {"/mine": b"mine"})
    with transaction.atomic():
        Branch.objects.select_for_update().get(name="web")
        (answer,) = race(1, lambda _: host.sync())
    assert list(answer["waiting"].values()) == ["later"]
    host.sync()
    assert cat(terry, "web", "/mine") == b"mine"


def test_the_grant_fetches_objects(store, host, vm):
    headers = {"Authorization": f"Bearer {host.sync()['grant']}"}
    name = bytes.fromhex(host.tree(vm)["root"])
    url = f"{store.url}/v1/objects/fetch"
    assert httpx.post(url, content=name, headers=headers, trust_env=False).status_code == 200


def test_non_persistent_files_follow_their_mount_and_go_with_it(terry, operator, host):
    create(terry, "web")
    vm = mount(terry, "vm", "web:/ / non-persistent")
    beta = Host("beta")
    beta.sync()
    host.sync()
    root = host.write(vm, {"/mine": b"mine"})
    operator.patch("/projects/default/quotas", {"limits": {"non_persistent_bytes": 4}}, expect=200)
    terry.patch("/mounts/vm", {"host": "beta"}, expect=200)
    head = put(terry, "web", "/theirs", b"")["root"]

    assert host.sync()["trees"] == []
    host.sync()
    collection.run()
    beta.sync()
    assert [beta.tree(vm)[key] for key in ("root", "origin", "full")] == [root, head, True]
    assert (content(root, "/mine"), files(terry, "web")) == (b"mine", {"/theirs": b""})

    beta.write(vm, {"/more": b""})
    terry.patch("/views/vm", {"attachments": [attachment("none / non-persistent")]}, expect=200)
    beta.sync()
    assert (beta.tree(vm)["root"], beta.tree(vm)["full"]) == (beta.tree(vm)["origin"], False)
    beta.write(vm, {"/more": b""})
    terry.delete("/mounts/vm", expect=204)
    assert (beta.sync()["trees"], names(terry)) == ([], ["web"])


def test_collection_keeps_what_a_host_builds_on_until_it_lets_go(terry, store, host):
    noise = random.Random(0).randbytes
    create(terry, "keys", kind="unversioned")
    vm = mount(terry, "vm", "keys:/ / read-write", "none /tmp volatile")
    roots = {}
    for tell in (host.sync, host.send, host.send, lambda: None):
        data = noise(MIB)
        roots[put(terry, "keys", "/f", data)["root"]] = data
        tell()

    collection.run()
    assert all(content(root, "/f") == data for root, data in roots.items())

    terry.delete("/mounts/vm", expect=204)
    host.write(vm, {"/mine": b"mine"})
    host.sync()
    host.sync()
    collection.run()
    assert store.bytes_on_disk() < 2 * MIB
    assert files(terry, "keys") == {"/f": data, "/mine": b"mine"}


def test_racing_hosts_and_their_repeats_all_land_once(transactional_db, terry):
    create(terry, "web")
    hosts = [Host(f"host-{n}") for n in range(3)]
    for host in hosts:
        host.sync()
        vm = mount(terry, host.name, "web:/ / read-write", host=host.name)
        host.sync()
        host.write(vm, {f"/{host.name}": b""})

    def send(index):
        twin = Host(hosts[index % 3].name)
        twin.held = hosts[index % 3].held
        twin.send()

    race(6, send)

    assert (len(files(terry, "web")), log(terry, "web")) == (3, [4, 3, 2, 1])


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in range(1, 9))]
)
def test_no_write_is_lost_among_hosts_outages_and_collections(project, store, seed):
    """Each write has a content of its own, which must end up in some version of some branch."""
    rng, api = random.Random(seed), api_as("member", project)
    create(api, "web")
    mounts, waiting, written = {}, {}, set()
    for host in (Host("alpha"), Host("beta")):
        host.sync()
        mounts[host] = mount(api, host.name, "web:/ / read-write", host=host.name)
        host.sync()

    for step in range(30):
        host, path, data = rng.choice(list(mounts)), f"/{rng.randrange(4)}", b"%d" % step
        verb = rng.choice(["write", "write", "put", "sync", "collect"])
        if verb == "put":
            put(api, "web", path, data)
            written.add((path, data))
        elif verb == "collect":
            settle()
            collection.run()
        elif verb == "write" and host not in waiting:
            # A host sends its objects just before the sync, whose answer may be lost.
            waiting[host] = host.write(mounts[host], {path: data}, was_away=rng.random() < 0.2)
            written.add((path, data))
            host.send()
        else:
            waiting.pop(host, None)
            host.sync()

    found = set()
    for version in pages(api, "/branches/web/versions"):
        found |= files(api, "web", at=version["number"]).items()
    assert found == written
