from harness.branches import create, fork, put
from harness.views import Host, silence

TEXT = """\
# Bob's VM
os:/          /              shared,ro
bob:/var      /var           private
os:/etc/hosts /etc/hosts     shared,ro  # Alice keeps it
none          /my\\040tmp     non-persistent
"""


def test_a_view_is_made_mounted_snapshotted_and_resumed(falsework, operator, store):
    create(operator, "os")
    put(operator, "os", "/var/log", b"")
    fork(operator, "os", "bob")
    host = Host()
    host.sync()

    made = falsework("view", "create", "vm", "-f", "-", input=TEXT)
    assert made.stderr == "warning: os has no /etc/hosts.\n"
    with host.running():
        mounted = falsework("mount", "create", "bob", "--view", "vm", "--client", "192.0.2.0/24")
        assert falsework("mount", "list", "--json")[0]["state"] == "serving"
        falsework("view", "flush", "vm")
        falsework("view", "snapshot", "vm", "monday")
        falsework("view", "fork", "monday", "again")
        changed = falsework("mount", "update", "bob", "--view", "again", "--client", "", "--json")

    assert f"mount -t nfs -o {changed['options']} {changed['source']} /mnt" in mounted.stdout
    assert (changed["state"], changed["clients"]) == ("serving", [])
    text = falsework("view", "cat", "again").stdout
    assert text == (
        "os:/            /           read-only\n"
        "again-bob:/var  /var        read-write\n"
        "os:/etc/hosts   /etc/hosts  read-only\n"
        "none            /my\\040tmp  non-persistent\n"
    )
    falsework("view", "update", "vm", "--file", "-", input=text)
    assert falsework("view", "cat", "vm").stdout == text
    falsework("mount", "delete", "bob")
    falsework("view", "delete", "monday", "--with-branches")
    assert [one["name"] for one in operator.items("/branches")] == ["again-bob", "bob", "os"]
    assert "again" in falsework("view", "list").stdout
    assert "192.0.2.5" in falsework("file-host", "list").stdout
    falsework("file-host", "forget", "alpha")


def test_each_failure_names_its_cause(falsework, operator, store):
    def cause(*words):
        return falsework(*words, status=1).stderr

    create(operator, "os")
    assert "--file or --attach" in cause("view", "create", "vm")
    assert "os is a shared branch" in cause("view", "create", "vm", "--attach", "os:/ / private")
    assert "no branch 'so'" in cause("view", "create", "vm", "--attach", "so:/etc / ro")
    falsework("view", "create", "vm", "--attach", "os:/ / ro")
    assert "attaches nothing" in cause("view", "update", "vm", "--attach", "# nothing")
    assert "Run falsework-views" in cause("mount", "create", "one", "--view", "vm")
    host = Host()
    host.sync()
    assert "it was pending" in cause("mount", "create", "one", "--view", "vm", "--timeout", "0")
    silence(host)
    assert "Created two. But its host" in cause("mount", "create", "two", "--view", "vm")
