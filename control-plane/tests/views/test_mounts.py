from django.db import connection
from django.test.utils import CaptureQueriesContext

from falsework_control.accounts.credentials import issue_token
from falsework_control.accounts.models import Membership
from falsework_control.accounts.roles import Role
from falsework_control.branches import trees
from falsework_control.views.models import LONGEST_SILENCE, FileHost
from harness.branches import create, fork, grant, put
from harness.clients import Api
from harness.views import ANYONE, Host, attachment, mount, silence, view


def state(api, name="vm"):
    return api.get(f"/mounts/{name}", expect=200).json()["state"]


def test_a_mount_is_pending_until_its_host_serves_what_it_is_now(terry, host):
    made = mount(terry, "vm", "none / volatile", clients=["192.0.2.7", "2001:DB8::/32"])
    host.sync()
    assert (made["state"], state(terry)) == ("pending", "pending")
    host.sync()
    assert state(terry) == "serving"
    served = host.mounts[made["id"]]
    assert served["clients"] == ["192.0.2.7/32", "2001:db8::/32"]
    assert made["source"] == f"192.0.2.5:/{served['key']}"
    assert made["options"] == "vers=3,proto=tcp,mountproto=tcp,nolock,port=2049,mountport=2049"

    terry.patch("/views/vm", {"attachments": [attachment("none /tmp volatile")]}, expect=200)
    host.sync()
    assert state(terry) == "pending"
    host.sync(address="2001:db8::5")
    assert state(terry) == "serving"
    assert terry.get("/mounts/vm").json()["source"].startswith("[2001:db8::5]:/")

    silence(host)
    assert state(terry) == "unreachable"


def test_a_host_reports_a_socket_and_a_hoard(terry, host):
    made = mount(terry, "vm", "none / volatile", protocol="virtio-fs", hoard=True)
    host.sync()
    host.sync(mounts=[{"id": made["id"], "hoarded": True, "socket": "/run/vm"}])

    shown = terry.get("/mounts/vm").json()
    assert [shown[key] for key in ("hoarded", "socket", "source")] == [True, "/run/vm", None]
    terry.patch("/mounts/vm", {"clients": ["192.0.2.0/24"]}, expect=422)


def test_the_key_is_for_its_maker_alone(terry, sally, operator, project, host):
    key = mount(terry, "vm", "none / volatile")["source"].rpartition("/")[2]
    lesser = Api(issue_token(terry.user, Role.VIEWER, project)[1])

    for api in (sally, operator, lesser):
        for route in ("/mounts", "/mounts/vm", "/events", "/audit-entries"):
            assert key not in api.get(route).content.decode()
    with connection.cursor() as cursor:
        cursor.execute("SELECT key FROM views_mount")
        assert key.encode() not in bytes(cursor.fetchone()[0])
    sally.patch("/mounts/vm", {"clients": ["192.0.2.0/24"]}, expect=403)
    sally.delete("/mounts/vm", expect=204)


def test_each_mode_has_its_tree(terry, host):
    shared, keys = create(terry, "os"), create(terry, "keys", kind="unversioned")
    private = fork(terry, "os", "var")
    lines = ["os:/ / read-only", "os:/etc /etc read-write", "var:/var /var read-write"]
    lines += ["keys:/key /key read-write", "os:/ /run non-persistent", "none /tmp volatile"]
    one, two = mount(terry, "vm", *lines), mount(terry, "twin", view="vm")
    head = put(terry, "os", "/new", b"")["root"]

    host.sync()

    def described(at):
        tree = host.tree(one, at)
        is_common = tree == host.tree(two, at)
        return host.attached(one)[at]["access"], tree["keep"], tree["delay"], is_common

    assert {at: described(at) for at in host.attached(one)} == {
        "/": ("read", "branch", 3, True),
        "/etc": ("write", "branch", 3, True),
        "/var": ("write", "branch", 60, True),
        "/key": ("write", "branch", 3, True),
        "/run": ("write", "mount", 60, False),
        "/tmp": ("write", "host", 60, False),
    }
    assert {shared["id"], keys["id"], private["id"]} < host.trees.keys()
    assert len(host.trees) == 7
    assert host.tree(one)["root"] == host.tree(one, "/run")["origin"] == head
    assert trees.stat(ANYONE, host.tree(one, "/tmp")["origin"], "/")["mode"] == 0o1777


def test_a_mount_loses_what_its_maker_loses(terry, sally, host):
    create(terry, "docs")
    put(terry, "docs", "/plan", b"")
    made = mount(sally, "vm", "docs:/ / read-write", "none /tmp volatile")

    def served():
        host.sync()
        shown = [one["access"] for one in terry.get("/mounts/vm").json()["attachments"]]
        assert shown == [one["access"] for one in host.attached(made).values()]
        assert len(host.trees) == 2 - shown.count("none")
        return shown

    assert served() == ["write", "write"]
    closed = grant(terry, "docs", {"user:terry": "r"}, "version-acl", path="/plan")
    grant(terry, "docs", {"project:default": "n"})
    assert served() == ["read", "write"]
    assert host.mounts[made["id"]]["actor"]["revoked"] == [closed["file_version"]]
    grant(terry, "docs", {"user:terry": "n"})
    assert served() == ["none", "write"]
    Membership.objects.filter(user=sally.user).delete()
    assert served() == ["none", "none"]
    sally.user.delete()
    assert served() == ["none", "none"]


def test_revoking_a_token_ends_its_mounts_unless_they_are_kept(terry, project, host):
    view(terry, "tmp", "none / volatile")
    made = {"other": mount(terry, "other", view="tmp")}
    for name, query in (("ended", ""), ("kept", "?keep_mounts=true")):
        token, secret = issue_token(terry.user, Role.MEMBER, project)
        made[name] = mount(Api(secret), name, view="tmp")
        Api(secret).delete(f"/tokens/{token.id}{query}", expect=204)

    host.sync()

    served = {name: host.attached(one)["/"]["access"] for name, one in made.items()}
    assert served == {"other": "write", "ended": "none", "kept": "write"}
    terry.delete("/mounts/ended", expect=204)


def test_a_mount_goes_to_the_least_loaded_host_that_answers(terry, operator):
    view(terry, "vm", "none / volatile")
    assert mount(terry, "vm", expect=409)["code"] == "no-host"
    hosts = [Host(name) for name in ("alpha", "beta", "gamma")]
    for host in hosts:
        host.sync(trouble="The store is away.")
    silence(hosts[0])

    assert [mount(terry, f"m{n}", view="vm")["host"] for n in range(3)] == ["beta", "gamma", "beta"]

    columns = ("reachable", "address", "mount_count", "trouble")
    told = [
        [api.get("/file-hosts/beta").json()[key] for key in columns] for api in (terry, operator)
    ]
    assert told == [[True, None, None, None], [True, "192.0.2.5", 2, "The store is away."]]
    operator.delete("/file-hosts/beta", expect=409)
    operator.delete("/file-hosts/alpha", expect=204)


def test_an_idle_sync_writes_nothing_and_repeats_no_mount(terry, host, monkeypatch):
    monkeypatch.setattr("falsework_control.views.hosts.NOTED_EVERY", LONGEST_SILENCE * 100)
    create(terry, "web")
    mount(terry, "vm", "web:/ / read-write", "none /tmp non-persistent")
    host.sync()
    host.sync()

    with CaptureQueriesContext(connection) as queries:
        assert host.sync()["mounts"] is None

    assert {query["sql"].split()[0] for query in queries} <= {"SELECT", "SAVEPOINT", "RELEASE"}


def test_a_bad_report_is_named_and_makes_no_host(db):
    tree = {"id": "0" * 32, "base": "0" * 64}
    for changes in ({"version": 2}, {"address": "a b"}, {"port": 0}, {"trees": [tree, tree]}):
        assert Host().send(422, **changes)["errors"][0]["field"] in changes
    Host("-").send(422)
    assert not FileHost.objects.exists()
