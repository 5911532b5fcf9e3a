"""Branches, views and the files of images, in Chromium against a real lab. Nothing boots here."""

import os
import re
import tarfile

import pytest
from outside import belongings
from outside.belongings import put_file, read_file
from outside.browser import MARKUP, WIDE, visiting
from playwright.sync_api import expect

from falsework_lab.services import FILE_HOST

PASSWORD = "a tenant's password"
ODD_NAME = "50% of a?b#c&d=é"
SSHD = "Port 22\nPermitRootLogin {}\nPasswordAuthentication no\nUsePAM yes\nX11Forwarding {}\n"


def upload(visitor, button, file, **values):
    visitor.press(button)
    visitor.page.set_input_files("[type=file]", file)
    visitor.enter(**values)
    visitor.confirm()


def heading(visitor, name):
    expect(visitor.page.locator("h1")).to_have_text(name)


def test_a_member_forks_merges_closes_and_mounts(site, tmp_path):
    lab, api, name = site.lab, site.lab.api, belongings.unique_name()
    base, fork = f"{name}-base", f"{name}-fork"
    api.post("projects", json={"name": name})
    api.post("users", json={"name": name, "password": PASSWORD})
    api.put("projects", name, "members", name, json={"role": "member"})
    tree, large = tmp_path / "etc", os.urandom(9 << 20)
    tree.mkdir()
    (tree / "motd").write_text("first\n")
    (tree / ODD_NAME).write_text(MARKUP)
    (tree / "large").write_bytes(large)
    with tarfile.open(tmp_path / "etc.tar", "w") as archive:
        archive.add(tree, "etc")

    with visiting(lab) as visitor:
        page = visitor.page
        visitor.sign_in(name, PASSWORD)
        visitor.follow("Branches")
        visitor.submit("Create a branch", name=base)
        upload(visitor, "Upload into /", tmp_path / "etc.tar", format="Unpack it as a tar")
        visitor.follow("etc")
        visitor.follow(ODD_NAME)
        expect(page.locator("pre")).to_have_text(MARKUP)
        visitor.follow("etc")
        visitor.follow("large")
        with page.expect_download() as download:
            visitor.follow("Download")
        assert download.value.path().read_bytes() == large

        visitor.submit(f"Fork {base}", name=fork)
        heading(visitor, fork)
        visitor.follow("etc")
        (tree / "motd").write_text("theirs\n")
        upload(visitor, "Upload into /etc", tree / "motd")
        put_file(api, base, "/etc/motd", "ours\n", project=name)
        visitor.press("Graph")
        visitor.follow(base)
        visitor.submit(f"Merge into {base}", source=fork)
        expect(page.locator("[data-mark='-']")).to_have_text(["-ours"])
        expect(page.locator("[data-mark='+']")).to_have_text(["+theirs", "+theirs"])
        visitor.submit("Take theirs at /etc/motd")
        visitor.press("Done")
        assert read_file(api, base, "/etc/motd") == b"theirs\n"

        visitor.press("Graph")
        visitor.follow(f"Version 4 of {base}, with 1 conflict")
        visitor.press("History")
        visitor.submit("Roll back to version 2")
        assert read_file(api, base, "/etc/motd") == b"first\n"

        visitor.press("Details")
        visitor.submit("Set retention", retention__keep_days="30")
        visitor.sees("Keeps the last 30 days.")
        visitor.press("Set the branch's ACL")
        visitor.press("Remove grant 1")
        visitor.press("Add grant")
        visitor.enter(acl__1__principal=f"project:{name}", acl__1__o=True)
        visitor.confirm()
        expect(visitor.row(f"project:{name}")).to_contain_text("read newest, read old")

        visitor.follow("Find files")
        visitor.enter(text="first")
        visitor.press("Search")
        visitor.follow(base)
        visitor.submit("Set the file's ACL")
        expect(visitor.row(f"user:{name}")).to_contain_text("read, write, control")
        visitor.follow("Version 2")
        visitor.sees("This is how it was at version 2.")
        with visitor.provoking("status of 403"):
            visitor.submit("Set the version's ACL", acl__0__r=False, acl__0__c=True)
            visitor.sees("Its ACLs do not let you read it.")

        visitor.follow("Views")
        visitor.submit("Create a view", name=name, attachments__0__branch=fork)
        visitor.press("Edit attachments")
        visitor.press("Add attachment")
        visitor.enter(attachments__1__at="/tmp", attachments__1__mode="volatile")
        visitor.confirm()
        expect(visitor.row("/tmp")).to_contain_text("volatile")
        visitor.submit(f"Snapshot {name}", name="monday")
        heading(visitor, "monday")
        visitor.submit("Create a mount", name=name, host=FILE_HOST)
        visitor.sees("serving")
        visitor.press("Show the command")
        visitor.sees(api.get("mounts", name)["options"])
        visitor.submit(f"Delete {name}")
        visitor.sees("There is no mount.")


def test_a_dialog_stays_with_its_row_when_the_list_grows(site, visitor):
    api, name = site.lab.api, belongings.unique_name()
    api.post("branches", json={"name": name})
    for version in (2, 3, 4):
        put_file(api, name, "/motd", f"of version {version}")
    visitor.visit(f"/branches/{name}?path=/motd")
    visitor.press("Roll back to version 2")
    put_file(api, name, "/motd", "of version 5")
    expect(visitor.row("Version 5")).to_be_visible()
    visitor.confirm()
    assert read_file(api, name, "/motd") == b"of version 2"


def test_going_back_does_not_turn_a_files_removal_on_its_directory(site, visitor):
    api, name = site.lab.api, belongings.unique_name()
    branch = api.post("branches", json={"name": name})
    put_file(api, name, "/etc/motd", "Welcome.")
    visitor.visit(f"/branches/{branch['id']}?path=/etc")
    visitor.follow("motd")
    visitor.press("Remove motd")
    visitor.page.go_back()
    expect(visitor.page.get_by_role("button", name="Remove etc")).to_be_visible()
    expect(visitor.page.get_by_role("dialog")).to_have_count(0)


def furnish(lab, folder):
    """A family with a snapshot and three merges, a view of it, and an image of two versions."""
    api = lab.api

    def fork(source, name, **wish):
        api.post("branches", source, "fork", json={"name": name, **wish})

    api.post("branches", json={"name": "base", "description": "Debian, as every server begins"})
    for path in ("/etc/hostname", "/etc/motd", "/usr/bin/true", "/var/lib/dpkg/status"):
        put_file(api, "base", path, "Welcome.\n")
    put_file(api, "base", "/etc/sshd_config", SSHD.format("yes", "yes"), message="Add sshd")
    fork("base", "web", kind="shared")
    fork("base", "database")
    put_file(api, "web", "/etc/sshd_config", SSHD.format("no", "yes"), message="Keep root out")
    put_file(api, "web", "/etc/nginx.conf", "worker_processes 4;\n")
    fork("web", "web-monday", kind="snapshot")
    put_file(api, "base", "/etc/sshd_config", SSHD.format("yes", "no"), message="No X11")
    put_file(api, "database", "/etc/motd", "Mind the data.\n")
    for target, source in (("database", "base"), ("base", "web"), ("web", "base")):
        api.post("branches", target, "merge", json={"source": source})
    link = {"op": "symlink", "path": "/etc/issue", "target": "motd"}
    api.post("branches", "base", "edits", json={"edits": [link]})
    api.post("branches", json={"name": "host-keys", "kind": "unversioned"})
    attachments = [
        {"at": "/", "branch": "web", "mode": "read-write"},
        {"at": "/etc/ssh", "branch": "host-keys", "mode": "read-write"},
        {"at": "/usr", "branch": "base", "path": "/usr", "mode": "read-only"},
        {"at": "/tmp", "mode": "non-persistent"},
    ]
    api.post("views", json={"name": "web", "attachments": attachments})
    api.post("mounts", json={"name": "web-1", "view": "web", "host": FILE_HOST, "hoard": True})
    for answer in ("yes", "no"):
        disk = belongings.disk_with(folder, {"etc/sshd_config": SSHD.format(answer, answer)})
        lab.falsework("image", "import", disk, "--name", "os")


PAGES = """
    /branches /branches/base?path=/etc /branches/base?path=/etc/sshd_config&at=7
    /branches/base?tab=history /branches/base?tab=changes&at=8 /branches/base?tab=graph
    /branches/base?tab=details /branches/host-keys /views /views/web /mounts /mounts/web-1
    /file-hosts /find?text=PermitRootLogin /images/os?tab=files /images/os?tab=changes
    /images/os?tab=files&path=/etc/sshd_config
"""


@pytest.mark.long
def test_every_page_and_the_other_dialogs(own_site, tmp_path):
    site = own_site()
    lab = site.lab
    with visiting(lab) as visitor:
        furnish(lab, tmp_path)
        for path in PAGES.split():
            visitor.visit(path)
            visitor.audit("files" + re.sub(r"\W+", "-", path))
        visitor.visit("/branches/base?tab=graph")
        visitor.page.set_viewport_size(WIDE | {"height": 420})
        visitor.photograph("manual/branches", full_page=False)
        visitor.page.set_viewport_size(WIDE)
        visitor.follow("Find files")
        visitor.enter(text="PermitRootLogin yes")
        visitor.press("Search")
        visitor.follow("os@1")
        expect(visitor.page.locator("pre")).to_contain_text("PermitRootLogin yes")
        visitor.visit("/mounts/web-1")
        visitor.submit("Edit web-1", clients="192.0.2.7")
        visitor.sees("192.0.2.7/32")
        visitor.submit("Delete web-1")
        site.stop("views")
        visitor.follow("File hosts")
        visitor.submit(f"Forget {FILE_HOST}")
        visitor.misses(FILE_HOST)

        visitor.visit("/views/web")
        visitor.press("Edit attachments")
        visitor.audit("files-view-editor")
        visitor.press("Close")
        visitor.submit("Fork web", name="trial", frozen=True)
        visitor.sees("trial-base")
        visitor.submit("Delete trial", with_branches=True)
        assert list(lab.api.list("branches", search="trial")) == []

        visitor.visit("/branches/base?tab=details")
        visitor.press("Set the branch's ACL")
        visitor.audit("files-acl-editor")
        visitor.visit("/branches/base?tab=changes&at=8")
        visitor.submit("Keep ours at /etc/sshd_config")
        visitor.visit("/branches/base")
        visitor.submit("New directory", name="srv")
        visitor.follow("srv")
        visitor.submit("Move srv", to="/opt")
        visitor.submit("Remove opt")
        visitor.submit("Snapshot base", name="tuesday")
        heading(visitor, "tuesday")
        listed = [file["path"] for file in lab.api.list("branches", "tuesday", "files")]
        assert listed == ["/etc", "/usr", "/var"]
        visitor.submit("Edit tuesday", name="friday")
        visitor.submit("Delete friday")
        visitor.misses("friday")
