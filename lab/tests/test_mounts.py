"""A Linux guest mounts views from the host manager."""

import pytest
from outside.people import team

from falsework_lab import guest, services
from falsework_lab.waiting import wait_for

PROTOCOLS = ("nfs", "virtio-fs")


def test_a_guests_work_lands_and_outlives_the_host_manager(site):
    (ann,) = team(site.lab, ann="member")
    ann.branch("work", "private")
    ann.put("work", "/greeting", "hello\n")
    ann.view("desk", ("work", "/", "read-write"))
    nfs, virtio = (ann.mount("desk", protocol) for protocol in PROTOCOLS)

    with guest.started(site.lab, virtio) as vm:
        vm.mount(nfs, "/nfs")
        vm.mount(virtio, "/virtio")
        assert vm.sh("cat /nfs/greeting /virtio/greeting") == "hello\nhello\n"
        vm.sh("""
            head -c 300000 /bin/busybox >/tmp/sample
            mkdir /nfs/one; cp /tmp/sample /nfs/one/file; cmp /tmp/sample /virtio/one/file
            mkdir /virtio/two; cp /tmp/sample /virtio/two/file; cmp /tmp/sample /nfs/two/file
            echo by nfs >/nfs/one/note; echo by virtio >/virtio/two/note
        """)
        ann.flush("desk")
        assert ann.cat("work", "/one/note") == "by nfs\n"
        assert ann.cat("work", "/two/note") == "by virtio\n"

        # A private branch's work waits a minute, so only the host has these when it is killed.
        vm.sh("""
            echo synced | dd of=/virtio/synced conv=fsync; umount /virtio
            mkfifo /tmp/go /tmp/done
            (exec 3>/nfs/open; echo before >&3; sync; : >/tmp/done
             read -r _ </tmp/go; echo after >&3; exec 3>&-; : >/tmp/done) &
            cat /tmp/done
        """)
        site.lab.centre.kill_service("views")
        vm.sh("echo >/tmp/go; cat /tmp/done; echo 3 >/proc/sys/vm/drop_caches")
        assert vm.sh("cat /nfs/open /nfs/synced") == "before\nafter\nsynced\n"
        ann.flush("desk")
        assert ann.cat("work", "/open") == "before\nafter\n"
        assert ann.cat("work", "/synced") == "synced\n"


@pytest.mark.long
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_guest_works_through_an_outage_and_both_sides_of_a_conflict_are_kept(own_site, protocol):
    site = own_site(only=services.FOR_FILES)
    traveller, colleague = team(site.lab, traveller="member", colleague="member")
    colleague.branch("papers")
    chapters = {f"/chapters/{number}": f"Chapter {number}\n" * 9000 for number in range(5)}
    for path, text in (chapters | {"/plan": "as agreed\n"}).items():
        colleague.put("papers", path, text)
    traveller.view("laptop", ("papers", "/", "read-write"), (None, "/tmp", "non-persistent"))
    mount = traveller.mount("laptop", protocol, hoard=True)

    with guest.started(site.lab, mount) as vm:
        site.stop("api")
        site.stop("store")
        # The guest has read nothing yet, and does not even mount until the servers are gone.
        vm.mount(mount, "/mnt")
        counts = vm.sh("cat /mnt/chapters/* | uniq -c").split()
        assert counts == [word for n in range(5) for word in ("9000", "Chapter", str(n))]
        vm.sh("""
            cd /mnt; echo by the traveller >plan; echo The end >>chapters/4; rm chapters/0
            mkdir notes; echo on the train >notes/new; echo scratch >tmp/scratch; sync
        """)

        # The servers come back for the colleague first, while the traveller's host sleeps.
        site.lab.centre.freeze_service("views")
        site.start("store")
        site.start("api")
        site.lab.wait_for_services()
        colleague.put("papers", "/news", "meanwhile\n")
        landing = colleague.put("papers", "/plan", "by the colleague\n") + 1
        site.lab.centre.freeze_service("views", frozen=False)
        wait_for("the host", lambda: colleague.api.get("branches", "papers")["version"] >= landing)
        traveller.flush("laptop")

        assert colleague.cat("papers", "/plan") == "by the traveller\n"
        assert colleague.cat("papers", "/notes/new") == "on the train\n"
        assert colleague.cat("papers", "/chapters/4") == chapters["/chapters/4"] + "The end\n"
        conflicts = colleague.api.list("branches", "papers", "versions", str(landing), "conflicts")
        assert [(one["path"], one["cause"]) for one in conflicts] == [("/plan", "both-changed")]
        before = f"papers-before-{landing}"
        assert colleague.cat(before, "/plan") == "by the colleague\n"
        assert colleague.cat(before, "/chapters/0") == chapters["/chapters/0"]

        # The guest reads both sides too, with no new mount.
        lines = ("papers:/ / rw", "none /tmp non-persistent", f"{before}:/ /before ro")
        traveller.falsework("view", "update", "laptop", "--file", "-", stdin="\n".join(lines))
        look = "cd /mnt; ls >/dev/null; cat plan before/plan news tmp/scratch"
        both = b"by the traveller\nby the colleague\nmeanwhile\nscratch\n"
        wait_for("the guest to see both sides", lambda: vm.attempt(look).stdout == both, interval=1)
