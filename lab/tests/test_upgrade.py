"""An upgrade from an earlier commit to the files of `make dist`, beneath running guests."""

import os

import pytest
from outside import dist, tiny
from outside.site import HELD, small

from falsework_lab import cache, programs

pytestmark = pytest.mark.long

OLDEST = "db3d36e"
SERVICES = ("api", "worker", "serial", "boot", "aoe", "views", "ironic", "store")


def earlier_commit():
    """The oldest that can be upgraded: before the first release, migrations are rewritten."""
    rewritten = ("log", "-1", "--format=%h", f"{OLDEST}..", "--", "*/migrations/0001_*")
    found = programs.run("git", *rewritten, cwd=programs.REPOSITORY).strip()
    return os.environ.get("FALSEWORK_UPGRADE_FROM") or found or OLDEST


def built(commit):
    """That commit's own build/. Its programs know their place, so it is built where it stays."""
    folder = cache.root() / "commits" / commit
    with cache.locked(folder.with_suffix(".lock")):
        folder.mkdir(exist_ok=True)
        archive = folder / "source.tar"
        programs.run("git", "archive", "--output", archive, commit, cwd=programs.REPOSITORY)
        programs.run("tar", "-xf", archive, "-C", folder)
        programs.run("make", "python", "store", "aoe", "views", "vmm", cwd=folder)
    return folder / "build"


def upgrade(site, current, release):
    """The role's steps: stop, switch, migrate, start."""
    lab = site.lab
    for service in SERVICES:
        site.stop(service)
    current.unlink()
    current.symlink_to(release)
    lab.run(lab.plan.program("falsework-manage"), "migrate")
    for service in SERVICES:
        site.start(service)
    lab.wait_for_services()


def test_an_upgrade_reboots_neither_a_streaming_node_nor_an_encrypted_one(own_site, tmp_path):
    current, release = tmp_path / "current", dist.unpacked(tmp_path / "release")
    current.symlink_to(built(earlier_commit()))
    site = own_site(product=current)
    centre = site.lab.centre
    encrypted = site.deploy(site.add_node(small(disk_mib=160, tpm=True)), "--encrypt")
    encrypted.wait_until("encrypted")
    secret = tiny.write_file(encrypted, "/root/secret")
    streaming = site.deploy(site.add_node(small()), *HELD)
    streaming.wait_until("running")
    written = tiny.write_file(streaming, "/root/early")

    def boots():
        return [(it.boot_id(), centre.powered_on_at(it.node.name)) for it in (streaming, encrypted)]

    before = boots()

    upgrade(site, current, release)

    assert streaming.record["phase"] == "streaming"
    assert streaming.disk.unfilled_share(streaming.image) > 0.1
    streaming.release_fill()
    streaming.wait_until("bare-metal")
    streaming.wait_for_svm_off()
    tiny.check_disk(streaming, written)
    secret |= tiny.write_file(encrypted, "/root/later")
    assert (encrypted.record["state"], encrypted.record["phase"]) == ("running", "encrypted")
    assert boots() == before

    # The new VMM must earn the key that the old release wrapped.
    encrypted.reboot()
    assert tiny.read_files(encrypted, secret) == secret
