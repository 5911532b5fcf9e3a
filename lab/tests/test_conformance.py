"""fsx and pjdfstest in a Linux guest, over both front ends. See docs/conformance.md."""

import hashlib
import re
from collections import Counter

import pytest
from outside import suites
from outside.belongings import read_file
from outside.people import team

from falsework_lab import guest, programs, services

pytestmark = [pytest.mark.long, pytest.mark.parametrize("protocol", ["nfs", "virtio-fs"])]

PAGE = programs.REPOSITORY / "docs" / "conformance.md"
FSX_OPERATIONS = 2000
# Both runs cross the borders of chunks. The second has holes, and writes of several chunks.
FSX_SIZES = {1: (256 << 10, 64 << 10), 2: (4 << 20, 200 << 10)}
# NFSv3 has no call for these.
FSX_BEYOND_NFS = "posix_fallocate = 1\npunch_hole = 2"
PJDFSTEST_SETTINGS = """
[features]
secondary_fs = "/tmp"
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
naptime = 0.01
"""
# A file that an earlier test left open would keep the mount from becoming read-only. So the tests
# that need that are skipped at first, and get a process and a mount of their own.
PJDFSTEST_RUNS = (("false", ""), ("true", "erofs"))


@pytest.fixture
def desk(own_site, protocol):
    """A user, and their mount of a shared branch, whose work lands every few seconds."""
    (ann,) = team(own_site(only=services.FOR_FILES).lab, ann="member")
    ann.branch("work")
    ann.view("desk", ("work", "/", "read-write"))
    return ann, ann.mount("desk", protocol)


def test_fsx_reads_what_it_wrote(desk, protocol):
    ann, mount = desk
    with guest.started(ann.lab, mount, files={"/bin/fsx": suites.program("fsx")}) as vm:
        vm.mount(mount, "/mnt")
        for seed, (file_bytes, operation_bytes) in FSX_SIZES.items():
            settings = f"""
                flen = {file_bytes}
                opsize.max = {operation_bytes}
                [weights]
                close_open = 2
                invalidate = 2
                truncate = 3
                fsync = 1
                fdatasync = 1
                sendfile = 2
                posix_fadvise = 5
                copy_file_range = 2
                {"" if protocol == "nfs" else FSX_BEYOND_NFS}
            """
            said = vm.sh(f"""
                echo '{settings}' >/tmp/fsx.toml
                fsx -f /tmp/fsx.toml -P /tmp -S {seed} -N {FSX_OPERATIONS} /mnt/{seed}
            """)
            assert "All operations completed A-OK!" in said

            digest = vm.sh(f"sha256sum /mnt/{seed}").split()[0]
            ann.flush("desk")
            landed = read_file(ann.api, "work", f"/{seed}")
            assert hashlib.sha256(landed).hexdigest() == digest


def test_pjdfstest_fails_only_where_the_manual_says(desk, protocol):
    ann, mount = desk
    files = {"/bin/pjdfstest": suites.program("pjdfstest")}
    said = ""
    with guest.started(ann.lab, mount, files=files) as vm:
        for may_remount, pattern in PJDFSTEST_RUNS:
            vm.mount(mount, "/mnt")
            said += vm.sh(f"""
                echo '{PJDFSTEST_SETTINGS}allow_remount = {may_remount}' >/tmp/settings.toml
                pjdfstest -c /tmp/settings.toml -p /mnt {pattern} || true
                umount /mnt
            """)
    ann.lab.plan.log("pjdfstest").write_text(said)

    outcomes = dict(re.findall(r"^(\S+) +(ok|FAILED|skipped)$", said, re.MULTILINE))
    assert {name for name in outcomes if outcomes[name] == "FAILED"} == listed_failures(protocol)
    counts = Counter(outcomes.values())
    row = f"| {protocol} | {counts['ok']} | {counts['FAILED']} | {counts['skipped']} |"
    assert row in PAGE.read_text()
    # Whatever the suite left behind is a tree that the store accepts.
    ann.flush("desk")
    assert ann.api.get("branches", "work")["version"] > 1


def listed_failures(protocol):
    """The tests in those rows of the page's tables that begin with the protocol."""
    rows = re.findall(rf"^\| {protocol} \| (`.*?) \|", PAGE.read_text(), re.MULTILINE)
    return {name for row in rows for name in re.findall(r"`(.+?)`", row)}
