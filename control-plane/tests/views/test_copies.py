import itertools

import pytest

from falsework_control.views import flushing
from harness.branches import cat, create, fork, put
from harness.views import mount, names, silence, view

LINES = [
    "os:/ / read-only",
    "mine:/var /var read-write",
    "mine:/hostname /etc/hostname read-write",
    "keys:/key /etc/key read-write",
    "none /tmp non-persistent",
]


@pytest.fixture
def vm(terry):
    create(terry, "os")
    create(terry, "keys", kind="unversioned")
    put(terry, "os", "/f", b"then")
    fork(terry, "os", "mine")
    return view(terry, "vm", *LINES)


def copy(api, verb, source, name, expect=201, **wish):
    return api.post(f"/views/{source}/{verb}", {"name": name, **wish}, expect=expect).json()


def branches(view):
    return [(one["branch"], one["branch_kind"]) for one in view["attachments"]]


def test_a_snapshot_resumes_with_shared_branches_up_to_date_or_frozen(terry, vm):
    monday = copy(terry, "snapshot", "vm", "monday")
    for branch in ("os", "mine"):
        put(terry, branch, "/f", b"now")

    resumed = copy(terry, "fork", "monday", "resumed")
    frozen = copy(terry, "fork", "monday", "frozen", frozen=True)
    twin = copy(terry, "fork", "vm", "twin")

    rest = [("keys", "unversioned"), (None, None)]
    assert branches(monday) == [
        ("monday-os", "snapshot"),
        *[("monday-mine", "snapshot")] * 2,
        *rest,
    ]
    assert branches(resumed) == [("os", "shared"), *[("resumed-mine", "private")] * 2, *rest]
    assert branches(frozen) == [("frozen-os", "private"), *[("frozen-mine", "private")] * 2, *rest]
    assert branches(twin) == [("os", "shared"), *[("twin-mine", "private")] * 2, *rest]
    read = [cat(terry, name, "/f") for name in ("resumed-mine", "frozen-os", "twin-mine")]
    assert read == [b"then", b"then", b"now"]
    assert [one["mode"] for one in resumed["attachments"]] == [line.split()[2] for line in LINES]


def test_a_snapshot_never_changes(terry, host, vm):
    copy(terry, "snapshot", "vm", "monday")
    assert terry.patch("/views/monday", {"attachments": []}).json()["code"] == "read-only"
    access = [one["access"] for one in mount(terry, "monday")["attachments"]]
    assert access == ["read", "read", "read", "write", "write"]


def test_a_snapshot_is_made_whole_or_not_at_all(terry, operator, vm):
    assert copy(terry, "snapshot", "vm", "vm", expect=409)["code"] == "already-exists"
    operator.patch("/projects/default/quotas", {"limits": {"branches": 4}}, expect=200)
    assert copy(terry, "snapshot", "vm", "monday", expect=409)["quota"] == "branches"
    assert names(terry) == ["keys", "mine", "os"]


def test_a_view_takes_along_only_the_branches_that_are_its_own(terry, vm):
    copy(terry, "snapshot", "vm", "m" * 63)
    made = [name for name in names(terry) if name.startswith("mm")]
    view(terry, "other", f"{made[0]}:/ / read-only")

    for name in ("m" * 63, "vm"):
        terry.delete(f"/views/{name}", with_branches=True, expect=204)

    assert (len(made), names(terry)) == (2, ["keys", "mine", made[0], "os"])


def test_a_snapshot_waits_for_a_hosts_writes_and_cuts_between_two_syncs(
    transactional_db, terry, host
):
    for name in ("one", "two"):
        create(terry, name)
    vm = mount(terry, "vm", "one:/ /one read-write", "two:/ /two read-write")
    host.sync()
    counter, acknowledged = itertools.count(1), [0]

    def write_both():
        count = next(counter)
        for at in ("/one", "/two"):
            host.write(vm, {"/count": b"%d" % count}, at)
        acknowledged.append(count)
        host.sync()

    with host.running(write_both):
        for name in ("a", "b", "c"):
            least = acknowledged[-1]
            copy(terry, "snapshot", "vm", name)
            one, two = (int(cat(terry, f"{name}-{half}", "/count")) for half in ("one", "two"))
            assert one == two >= least
        terry.post("/views/vm/flush", expect=204)


@pytest.mark.parametrize("fault", ["slow", "unreachable"])
def test_a_host_that_does_not_flush_stops_a_snapshot_unless_forced(
    terry, host, vm, fault, monkeypatch
):
    mount(terry, "vm")
    host.sync()
    # Its writes may be on their way still.
    terry.delete("/mounts/vm", expect=204)
    if fault == "unreachable":
        silence(host)
    else:
        monkeypatch.setattr(flushing, "PATIENCE_SECONDS", 0)

    assert copy(terry, "snapshot", "vm", "monday", expect=409)["code"] == "host-silent"
    assert terry.post("/views/vm/flush").status_code == 409
    copy(terry, "snapshot", "vm", "monday", force=True)


def test_a_host_that_only_reads_is_not_waited_for(terry, host, vm):
    mount(terry, "reader", "mine:/ / read-only")
    host.sync()
    silence(host)
    copy(terry, "snapshot", "vm", "monday")
    assert host.sync()["flush"] == 0
