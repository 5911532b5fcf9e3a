import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from falsework_control.images.models import ImageVersion
from falsework_control.instances import image_search
from falsework_control.instances.models import Instance
from harness.store import MIB, add_image, disk

pytestmark = pytest.mark.usefixtures("store")

LATIN = os.fsdecode(b"caf\xe9")
OLD = {"etc/motd": b"hello\n", "lib/liblzma.so.5.6.0": b"a back door", LATIN: b"\x00\xff"}
NEW = {"etc/motd": b"howdy\n", "lib/liblzma.so.5.6.2": b"mended", LATIN: b"\x00\xff"}


def disk_with(files):
    """An MBR disk whose one partition holds the files."""
    mke2fs = shutil.which("mke2fs", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    with tempfile.TemporaryDirectory() as folder:
        tree, made = Path(folder, "tree"), Path(folder, "made")
        for name, content in files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(content)
        command = [mke2fs, "-q", "-t", "ext4", "-d", tree, made, "3M"]
        subprocess.run(command, check=True, capture_output=True)
        return disk()[:MIB] + made.read_bytes()


def test_files_are_listed_read_and_compared(falsework, member):
    add_image(member, "os", disk_with(OLD))
    add_image(member, "os", disk_with(NEW))

    assert "/caf\\xe9" in falsework("image", "ls", "os").stdout
    listing = falsework("image", "ls", "os@1", "/lib", "--json")
    assert [entry["path"] for entry in listing["entries"]] == ["/lib/liblzma.so.5.6.0"]
    assert falsework("image", "cat", "os@1", "/etc/motd").stdout == "hello\n"
    assert falsework("image", "cat", "os", f"/{LATIN}").stdout_bytes == b"\x00\xff"
    assert [line.split() for line in falsework("image", "diff", "os").stdout.splitlines()[1:]] == [
        ["modified", "1", "/etc/motd"],
        ["removed", "1", "/lib/liblzma.so.5.6.0"],
        ["added", "1", "/lib/liblzma.so.5.6.2"],
    ]
    back = falsework("image", "diff", "os", "os@1", "--path", "/lib", "--json")
    assert [change["change"] for change in back["changes"]] == ["added", "removed"]

    page = member.get("/images/os/versions/2/diff", limit=1, expect=200).json()
    assert page["next"] == "1/etc/motd"
    rest = member.get("/images/os/versions/2/diff", after=page["next"], expect=200).json()
    assert (len(rest["changes"]), rest["next"]) == (2, None)


def test_a_refusal_names_its_cause(member, outsider):
    add_image(member, "os", disk_with(OLD))
    add_image(member, "noise")
    secret = add_image(outsider, "secret", disk_with(NEW))
    for path, query, status, words in [
        ("/images/os/versions/1/files", {"path": "/nope"}, 404, "no file"),
        ("/images/os/versions/1/files", {"path": "/.."}, 422, ".."),
        ("/images/os/versions/1/files/content", {"path": "/etc"}, 409, "is a directory"),
        ("/images/noise/versions/1/files", {}, 409, "partition 1: it holds no file system"),
        ("/images/os/versions/1/diff", {}, 409, "no earlier version"),
        ("/images/os/versions/1/diff", {"base": secret["id"]}, 404, "no image"),
        ("/images/os/versions/1/diff", {"base": secret["id"], "base_number": 1}, 404, "no image"),
        ("/image-search", {"image": secret["id"], "path": "*"}, 404, "no image"),
        ("/image-search", {"path": "[a"}, 422, "pattern"),
        ("/image-search", {}, 422, "Give a path"),
    ]:
        assert words in member.get(path, expect=status, **query).json()["detail"]


def test_a_search_names_the_images_and_instances_that_the_caller_sees(
    falsework, member, outsider, project, other_project, monkeypatch
):
    monkeypatch.setattr(image_search, "PAGE_DISKS", 1)
    old = disk_with(OLD)
    for api, name, content in [
        (member, "os", old),
        (member, "os", disk_with(NEW)),
        (member, "copy", old),
        (member, "noise", None),
        (outsider, "secret", disk_with(OLD | {"extra": b""})),
    ]:
        add_image(api, name, content)
    for name, owner, number in [("a", project, 1), ("b", project, 2), ("c", other_project, 1)]:
        version = ImageVersion.objects.get(image__name="os", number=number)
        Instance.objects.create(name=name, project=owner, image_version=version)

    def search(api, *options):
        disks = falsework("image", "search", *options, "--json", token=api.token)
        assert len({disk["root"] for disk in disks}) == len(disks)
        return sorted(
            [f"{image['name']}@{image['version']}" for image in disk["images"]]
            + [instance["name"] for instance in disk["instances"]]
            for disk in disks
            if disk["entries"]
        )

    digest = hashlib.sha256(b"a back door").hexdigest()
    assert search(member, "--sha256", digest) == [["copy@1", "os@1", "a"]]
    assert search(member, "--text", "howdy", "--image", "os") == [["os@2", "b"]]
    assert search(outsider, "liblzma.so.5.6.[01]") == [["c"], ["secret@1"]]

    result = falsework("image", "search", "liblzma*.0", token=member.token)
    assert "default/copy@1, default/os@1  default/a" in result.stdout
    assert "partition 1: it holds no file system that the store knows" in result.stderr
    assert "default/noise@1" in result.stderr


def test_a_damaged_disk_does_not_stop_a_search(member, store):
    add_image(member, "lost", disk_with(OLD))
    [pack] = store.folder.glob("packs/*")
    with pack.open("r+b") as file:
        file.seek(60)
        file.write(b"rot" * 10)
    add_image(member, "sound", disk_with(NEW)[MIB:])

    disks = member.get("/image-search", path="motd", expect=200).json()["disks"]

    by_name = {disk["images"][0]["name"]: disk for disk in disks}
    assert by_name["lost"]["unread"][0]["reason"] == "its copy in the store is damaged"
    assert by_name["sound"]["entries"][0]["path"] == "/etc/motd"
