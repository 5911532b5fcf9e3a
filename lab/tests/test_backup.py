"""A backup is taken under load, and restored onto an installation that has lost everything."""

import hashlib
import itertools
import random
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from outside import tiny
from outside.belongings import read_file
from outside.site import small

from falsework_lab.waiting import wait_for

pytestmark = pytest.mark.long

FOLDERS = ("store", "ironic", "boot")
REPLACED = ("api", "worker", "aoe", *FOLDERS)
COLLECT = """
import django, time; django.setup()
from falsework_control.images import reconcile
while not time.sleep(2): reconcile.collect_garbage()
"""


def content(branch, number):
    return random.Random(f"{branch} {number}").randbytes(100_000)


def write(lab, branch, number):
    wish = {"params": {"path": f"/{number}"}, "content": content(branch, number)}
    lab.api.request("PUT", "branches", branch, "file", **wish)


@contextmanager
def load(site, written):
    """Branches grow, others are made and deleted, and the store collects every two seconds."""
    lab, stop = site.lab, threading.Event()

    def grow(branch):
        lab.api.post("branches", json={"name": branch})
        for number in itertools.takewhile(lambda _: not stop.wait(1), itertools.count()):
            write(lab, branch, number)
            written[branch] = number + 1

    def churn():
        for number in itertools.takewhile(lambda _: not stop.wait(1), itertools.count()):
            lab.api.post("branches", json={"name": f"brief-{number}"})
            write(lab, f"brief-{number}", 0)
            if number:
                lab.api.delete("branches", f"brief-{number - 1}")

    with site.running(sys.executable, "-c", COLLECT), ThreadPoolExecutor(3) as pool:
        work = [pool.submit(grow, "one"), pool.submit(grow, "two"), pool.submit(churn)]
        try:
            yield
        finally:
            stop.set()
            for each in work:
                each.result()


def lose_everything(site):
    """What is left is a new installation that has the old one's secrets."""
    lab = site.lab
    for service in REPLACED:
        site.stop(service)
    for folder in FOLDERS:
        shutil.rmtree(lab.plan.state(folder))
    url = lab.centre.environment()["FALSEWORK_DATABASE_URL"]
    lab.run("psql", url, "--command=DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    lab.run("falsework-manage", "migrate")
    lab.run("falsework-manage", "bootstrap")
    site.start("store")
    wait_for("the store", lambda: "store" not in lab.centre.unready_services())


def test_a_backup_taken_under_load_boots_an_encrypted_instance_and_reads_every_branch(
    own_site, tmp_path
):
    site = own_site(only=("postgres", "redis", "bmc", *REPLACED))
    lab, spare = site.lab, site.add_node(small())
    server = site.deploy(site.add_node(small(disk_mib=160, tpm=True)), "--encrypt")
    server.wait_until("encrypted")
    secret = tiny.write_file(server, "/root/secret")

    written = {}
    with load(site, written):
        wait_for("some writes", lambda: min(written.get(it, 0) for it in ("one", "two")) >= 3)
        lab.run("falsework-manage", "backup", tmp_path / "backups")
        before = dict(written)
        lab.run("falsework-manage", "backup", tmp_path / "backups", "--keep=1")
        assert all(written[branch] > count for branch, count in before.items())
    assert "The image store freed" in lab.plan.log("beside").read_text()
    lose_everything(site)

    said = lab.run("falsework-manage", "restore", tmp_path / "backups")
    for service in REPLACED:
        site.start(service)
    lab.wait_for_services()

    assert "are now only enrolled: 1." in said
    branches = [branch["name"] for branch in lab.api.list("branches")]
    assert {"one", "two"} < set(branches)
    for branch in branches:
        paths = [entry["path"] for entry in lab.api.list("branches", branch, "files", path="/")]
        assert sorted(paths) == sorted(f"/{number}" for number in range(len(paths)))
        assert len(paths) >= before.get(branch, 0)
        for path in paths:
            assert read_file(lab.api, branch, path) == content(branch, path[1:])
    lab.falsework("image", "export", "image-" + server.image.path.stem, tmp_path / "image")
    assert hashlib.sha1((tmp_path / "image").read_bytes()).hexdigest() == server.image.digest()

    boot_id = server.boot_id()
    server.falsework("reboot", "--force")
    server.wait_until("running")
    assert server.boot_id() != boot_id
    assert tiny.read_files(server, secret) == secret
    assert (server.record["phase"], server.svm()) == ("encrypted", [True])
    lab.wait_until("node", spare.name, "enrolled")
