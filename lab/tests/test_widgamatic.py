"""The stories of chapter 5 of Ben Pfaff's *Improving Virtual Hardware Interfaces*."""

import hashlib
import shlex
from contextlib import ExitStack

import pytest
from outside.people import team

from falsework.errors import ApiError
from falsework_lab import guest, services
from falsework_lab.images import base
from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

FIREFOX = "/usr/bin/firefox"
VULNERABLE = "#!/bin/sh\necho Firefox 1.0, with a hole\n"
PATCHED = "#!/bin/sh\necho Firefox 1.1\n"
PASSWD = "root:x:0:0::/root:/bin/bash\nbob:x:1001:1001::/home/bob:/bin/bash\n"

# Figures 5.4 and 5.5, with Debian for Ubuntu.
BOBS_VIEW = """
debian:/                    /                  shared,ro
home-dirs:/                 /home              shared
none                        /tmp               non-persistent
bob-var:/var                /var               private
cad-soft:/                  /opt/cad-soft      shared,ro
common:/etc/resolv.conf     /etc/resolv.conf   shared,ro
common:/etc/passwd          /etc/passwd        shared,ro
bob-etc:/etc/hostname       /etc/hostname      private
bob-keys:/etc/ssh/host_key  /etc/ssh/host_key  unversioned
"""
CARLS_VIEW = """
carl-debian:/                /                  private
home-dirs:/                  /home              shared
none                         /tmp               non-persistent
common:/etc/resolv.conf      /etc/resolv.conf   shared,ro
common:/etc/passwd           /etc/passwd        shared,ro
carl-keys:/etc/ssh/host_key  /etc/ssh/host_key  unversioned
"""


class Machine:
    """A guest whose commands run in Debian's bash, with a view as their root."""

    def __init__(self, vm, mount):
        self._vm, self._mount = vm, mount
        self._enter()

    def _enter(self):
        # NFS would otherwise trust what it has cached for up to a minute.
        self._vm.mount(self._mount, "/view", *(["actimeo=1"] if self._mount["source"] else []))

    def remount(self):
        self._vm.sh("umount /view")
        self._enter()

    def _line(self, script):
        return f"chroot /view /bin/bash -ec {shlex.quote(script)}"

    def sh(self, script):
        return self._vm.sh(self._line(script))

    def said(self, script):
        return self._vm.attempt(f"{self._line(script)} 2>&1").stdout.decode()

    def comes_to_say(self, script, words):
        what = f"`{script}` to say {words!r}"
        wait_for(what, lambda: words in self.said(script), timeout=120, interval=1)


@pytest.fixture
def lab(own_site):
    return own_site(only=services.FOR_FILES).lab


@pytest.fixture
def boot(lab):
    with ExitStack() as stack:
        yield lambda mount: stack.enter_context(guest.started(lab, mount))


def test_widgamatic(lab, boot):
    """Section 5.5."""
    alice, bob, carl = team(lab, alice="admin", bob="member", carl="member")
    set_up_the_company(alice, bob, carl)
    bobs_vm = Machine(boot(mount := bobs_basic_vm(bob)), mount)
    carls_vm = Machine(boot(mount := carls_custom_vm(carl)), mount)

    # Each sees one system, made of many branches.
    identity = "cat /etc/hostname /etc/ssh/host_key /etc/resolv.conf; id -un 1001; firefox"
    common = "nameserver 192.0.2.1\nbob\nFirefox 1.0, with a hole\n"
    assert bobs_vm.sh(identity) == f"bobs-vm\nBob's key\n{common}"
    assert (
        carls_vm.sh(f"echo carls-vm >/etc/hostname; {identity}")
        == f"carls-vm\nCarl's key\n{common}"
    )
    assert (
        bobs_vm.sh("/opt/cad-soft/cad; dpkg-query -Wf '${Status}' bash")
        == "a widget\ninstall ok installed"
    )

    # Bob's root is Alice's, and Carl's is his own. Each may use only his own home.
    assert "Read-only file system" in bobs_vm.said("touch /usr/bin/mine")
    assert "Read-only file system" in carls_vm.said("echo >/etc/passwd")
    carls_vm.sh("cp /usr/bin/true /usr/bin/mine; echo plans >/home/carl/diary")
    bobs_vm.sh("echo one >/var/log/bob; echo one >/home/bob/widget; echo x >/tmp/x")
    bobs_vm.sh("echo new key >/etc/ssh/host_key")
    assert "Permission denied" in bobs_vm.said("cat /home/carl/diary")
    assert "Permission denied" in carls_vm.said("echo >/home/bob/widget")
    bobs_vm.remount()
    assert bobs_vm.sh("ls /tmp; cat /var/log/bob /etc/ssh/host_key") == "one\nnew key\n"

    # Carl opens his home to Bob, and Alice changes one file for the whole company.
    carl.flush("carls-vm")
    carl.grant("file-acl", "home-dirs", {carl.user: "rwc", bob.user: "r"}, path="/carl")
    bobs_vm.comes_to_say("cat /home/carl/diary", "plans")
    alice.put("common", "/etc/resolv.conf", "nameserver 192.0.2.2\n")
    for vm in (bobs_vm, carls_vm):
        vm.comes_to_say("cat /etc/resolv.conf", "192.0.2.2")

    snapshot_while_it_writes(bob, bobs_vm)
    alice_in_action(alice, carl, bobs_vm, carls_vm)


def set_up_the_company(alice, *staff):
    everyone = f"project:{alice.project}"
    for branch in ("debian", "common", "cad-soft"):
        alice.branch(branch)
        alice.grant("acl", branch, {alice.user: "nwoc", everyone: "no"})
    alice.falsework("branch", "import", "debian", base.archive())
    alice.put("debian", FIREFOX, VULNERABLE, mode=0o755)
    alice.put("cad-soft", "/cad", "#!/bin/sh\necho a widget\n", mode=0o755)
    alice.put("common", "/etc/resolv.conf", "nameserver 192.0.2.1\n")
    alice.put("common", "/etc/passwd", PASSWD)
    alice.branch("home-dirs")
    for home, person in zip(("bob", "carl"), staff, strict=True):
        alice.put("home-dirs", f"/{home}/.profile", "")
        alice.grant("file-acl", "home-dirs", {person.user: "rwc"}, path=f"/{home}")


def bobs_basic_vm(bob):
    bob.fork("debian", "bob-var")
    bob.branch("bob-etc", "private")
    bob.put("bob-etc", "/etc/hostname", "bobs-vm\n")
    bob.branch("bob-keys", "unversioned")
    bob.put("bob-keys", "/etc/ssh/host_key", "Bob's key\n")
    bob.falsework("view", "create", "bobs-vm", "--file", "-", stdin=BOBS_VIEW)
    return bob.mount("bobs-vm", "nfs")


def carls_custom_vm(carl):
    carl.fork("debian", "carl-debian")
    carl.branch("carl-keys", "unversioned")
    carl.put("carl-keys", "/etc/ssh/host_key", "Carl's key\n")
    carl.falsework("view", "create", "carls-vm", "--file", "-", stdin=CARLS_VIEW)
    return carl.mount("carls-vm", "virtio-fs")


def snapshot_while_it_writes(bob, vm):
    """The guest counts in one branch and then in another, which at no instant is ahead."""
    vm.sh("""
        for ((n = 1; ; n++)); do
            [ ! -e /tmp/stop ] || break
            echo $n >>/var/count; echo $n >>/home/bob/count
        done &>/dev/null &
    """)
    counts = []
    for name in ("monday", "tuesday", "wednesday"):
        vm.comes_to_say(f"grep -x {max(counts, default=0) + 5} /home/bob/count && echo on", "on")
        bob.api.post("views", "bobs-vm", "snapshot", json={"name": name})
        first = len(bob.cat(f"{name}-bob-var", "/var/count").split())
        second = len(bob.cat(f"{name}-home-dirs", "/bob/count").split())
        assert first - second in (0, 1)
        assert second >= max(counts, default=0) + 5
        counts.append(second)
    vm.sh("touch /tmp/stop")


def alice_in_action(alice, carl, bobs_vm, carls_vm):
    def holders():
        digest = hashlib.sha256(VULNERABLE.encode()).hexdigest()
        found = alice.falsework("branch", "search", "--sha256", digest)
        return {(one["branch"]["name"], one["path"]) for one in found}

    # First she patches her own branch. That mends Bob's VM at once, and leaves Carl's.
    vulnerable = alice.api.get("branches", "debian")["version"]
    alice.put("debian", FIREFOX, PATCHED)
    bobs_vm.comes_to_say("firefox", "Firefox 1.1")
    assert "with a hole" in carls_vm.sh("firefox")

    # Then she finds the copies, in VMs and snapshots alike, and denies them all in one step.
    found = holders()
    assert {("carl-debian", FIREFOX), ("monday-debian", FIREFOX)} <= found
    assert ("debian", FIREFOX) not in found
    alice.grant("version-acl", "debian", {alice.user: "r"}, path=FIREFOX, at=vulnerable)
    carls_vm.comes_to_say(FIREFOX, "Permission denied")
    for place in (("carl-debian", FIREFOX), ("debian", FIREFOX, vulnerable)):
        assert refusal(carl.cat, *place) == 403

    # Carl takes her patch and keeps his own work. She checks up on him.
    carl.flush("carls-vm")
    assert carl.falsework("branch", "merge", "debian", "carl-debian")["conflict_count"] == 0
    carls_vm.comes_to_say(f"mine && {FIREFOX}", "Firefox 1.1")
    assert ("carl-debian", FIREFOX) not in holders()


@pytest.mark.parametrize("protocol", ["nfs", "virtio-fs"])
def test_terry_revokes_an_old_version_from_sally(lab, boot, protocol):
    """Section 5.3.3, "Version ACLs"."""
    terry, sally = team(lab, terry="member", sally="member")
    terry.branch("docs")
    terry.put("docs", "/menu", "soup\n")
    exposed = terry.put("docs", "/salaries", "confidential\n")
    terry.grant("file-acl", "docs", {terry.user: "rwc"}, path="/salaries")

    # Tightening the file's ACL made a new version, and left the old one open.
    sally.fork("docs", "earlier", at=str(exposed), kind="snapshot")
    sally.view("both", ("docs", "/now", "read-only"), ("earlier", "/then", "read-only"))
    vm = boot(mount := sally.mount("both", protocol))
    vm.mount(mount, "/mnt")
    assert b"Permission denied" in vm.attempt("cat /mnt/now/salaries").stderr
    assert refusal(sally.cat, "docs", "/salaries") == 403
    assert vm.sh("cat /mnt/then/salaries") == "confidential\n"
    assert sally.cat("docs", "/salaries", exposed) == "confidential\n"

    terry.falsework("branch", "version-acl", f"docs@{exposed}:/salaries", f"{terry.user}=r")
    assert refusal(sally.cat, "docs", "/salaries", exposed) == 403
    assert refusal(sally.cat, "earlier", "/salaries") == 403
    # Even from a guest that has it in its cache.
    look = "cat /mnt/then/salaries"
    wait_for("the denial", lambda: b"Permission denied" in vm.attempt(look).stderr, 120, 1)

    sally.fork("docs", "later", at=str(exposed))
    assert refusal(sally.cat, "later", "/salaries") == 403
    assert vm.sh("cat /mnt/then/menu") == "soup\n"
    assert terry.cat("docs", "/salaries", exposed) == "confidential\n"


def refusal(call, *arguments):
    with pytest.raises(ApiError) as caught:
        call(*arguments)
    return caught.value.status
