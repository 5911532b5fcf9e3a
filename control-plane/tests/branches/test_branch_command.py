import hashlib
import io
import json
import os
import random
import socket
import subprocess
import tarfile
from pathlib import Path

import pytest

from falsework.branches import archive
from harness.branches import tar
from harness.store import MIB


@pytest.fixture
def branch(falsework, store):
    return lambda *words, **options: falsework("branch", *words, **options)


@pytest.fixture
def folder(tmp_path):
    """One of all that a user without privileges can make."""
    top = tmp_path / "top"
    deep = top / ("long name " * 20) / "é"
    deep.mkdir(parents=True)
    (top / "empty").touch()
    (top / os.fsdecode(b"latin-\xe9")).write_bytes(b"not UTF-8")
    (top / "tool").write_bytes(b"#!/bin/sh")
    (top / "tool").chmod(0o4750)
    os.utime(top / "tool", ns=(0, 1_234_567_890_123_456_789))
    os.setxattr(top / "tool", "user.a=b", b"\xff\0\n")
    (deep / "same").hardlink_to(top / "tool")
    (top / "link").symlink_to("./no//where/")
    os.mkfifo(top / "fifo")
    with (deep / "sparse").open("wb") as file:
        for offset in (MIB, 5 * MIB):
            file.seek(offset)
            file.write(b"data")
        file.truncate(9 * MIB)
    return top


def described(top):
    def facts(path):
        found = path.lstat()
        is_regular = path.is_file() and not path.is_symlink()
        return (
            (found.st_mode, found.st_uid, found.st_mtime_ns, is_regular and found.st_nlink),
            os.readlink(path) if path.is_symlink() else is_regular and path.read_bytes(),  # noqa: PTH115
            is_regular and {name: os.getxattr(path, name) for name in os.listxattr(path)},
        )

    return {path.relative_to(top): facts(path) for path in top.rglob("*")}


def unpacked(content, top):
    top.mkdir()
    subprocess.run(["tar", "-xp", "--xattrs", "-C", top], input=content, check=True)
    return described(top)


def test_gnu_tar_reads_the_archive_of_a_folder(folder, tmp_path):
    expected, warnings = described(folder), []
    with socket.socket(socket.AF_UNIX) as listener, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        listener.bind("socket")
        content = b"".join(archive.of_folder(folder, warnings.append))

    assert unpacked(content, tmp_path / "out") == expected
    assert len(content) < MIB
    assert ["socket" in warning for warning in warnings] == [True]


def test_a_device_is_archived_by_its_numbers():
    content = b"".join(archive.of_folder(Path("/dev/null"), print))
    with tarfile.open(fileobj=io.BytesIO(content)) as members:
        (member,) = members
    assert (member.ischr(), member.devmajor, member.devminor) == (True, 1, 3)


def test_a_folder_comes_back_as_it_went_in(branch, worker, folder, tmp_path):
    branch("create", "web")

    first = branch("import", "web", folder, "--json")

    branch("export", "web", tmp_path / "out.tar")
    assert unpacked((tmp_path / "out.tar").read_bytes(), tmp_path / "out") == described(folder)
    assert branch("import", "web", folder, "--replace", "--json") == first
    assert branch("cat", os.fsdecode(b"web:latin-\xe9")).stdout_bytes == b"not UTF-8"
    listing = branch("ls", "web").stdout
    assert [words in listing for words in ("latin-\\xe9", "-rwsr-x---", "link -> ./no")] == [
        True
    ] * 3


def test_an_oci_layout_is_known_as_a_folder_and_as_a_tar(branch, worker, tmp_path):
    layout = tmp_path / "layout"
    (layout / "blobs/sha256").mkdir(parents=True)

    def blob(kind, content):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(content).hexdigest()
        (layout / "blobs/sha256" / digest).write_bytes(content)
        media_type = f"application/vnd.oci.image.{kind}"
        return {"mediaType": media_type, "digest": f"sha256:{digest}", "size": len(content)}

    layers = [blob("layer.v1.tar", tar(one)) for one in ({"a": b"", "b": b""}, {".wh.a": b""})]
    config = blob("config.v1+json", {"architecture": "amd64", "os": "linux"})
    manifest = blob("manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": layers})
    (layout / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [manifest]}))
    (layout / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    subprocess.run(["tar", "-cf", tmp_path / "oci.tar", "-C", layout, "."], check=True)
    branch("create", "web")

    for path, source in (("/one", layout), ("/two", tmp_path / "oci.tar")):
        branch("import", f"web:{path}", source)
        assert [one["path"] for one in branch("ls", f"web:{path}", "--json")] == [f"{path}/b"]


@pytest.mark.parametrize("size", [0, 4 * MIB, 8 * MIB + 1])
def test_put_and_cat_keep_every_byte(branch, worker, tmp_path, size):
    content = random.Random(size).randbytes(size)
    (tmp_path / "file").write_bytes(content)
    branch("create", "web")

    assert branch("put", "web:/a", tmp_path / "file", "--mode", "600", "--json")["number"] == 2
    branch("put", "web:b", "-", input=content)

    assert [branch("cat", f"web:{path}").stdout_bytes for path in "ab"] == [content] * 2
    assert branch("stat", "web:a", "--json")["mode"] == 0o600
    found = branch("search", "--file", tmp_path / "file", "--json")
    assert [(one["branch"]["name"], one["path"]) for one in found] == [("web", "/a"), ("web", "/b")]


def test_a_days_work(branch, member):
    branch("create", "web")
    branch("put", "web:/etc/motd", "-", input="one")
    branch("snapshot", "web", "monday")
    branch("fork", "web", "mine")
    branch("put", "web:/etc/motd", "-", "-m", "\x1b[2J", input="two")
    branch("put", "mine:/etc/motd", "-", "--if-version", "3", input="three")
    branch("mkdir", "mine:/tmp/")
    branch("chmod", "1777", "mine:/tmp")
    branch("chown", "5:6", "mine:/tmp")
    branch("symlink", "mine:/s", "tmp")
    branch("mv", "mine:/s", "mine:/t")

    assert "conflicts web@4" in branch("merge", "mine", "web").stderr

    assert "/etc/motd.conflict-mine-9" in branch("conflicts", "web").stdout
    assert (
        branch("cat", "monday:/etc/motd").stdout == branch("cat", "web@2:etc/motd").stdout == "one"
    )
    assert "drwxrwxrwt  5    6" in branch("ls", "web").stdout
    assert "added" in branch("diff", "monday", "web").stdout
    assert "\\x1b[2J" in branch("log", "web").stdout
    branch("rm", "-r", "web:/etc")
    assert "removed" in branch("history", "web:/etc/motd").stdout
    branch("roll-back", "web:/etc", "--to", "2")
    assert "/etc/motd" in branch("search", "--text", "one", "--branch", "web").stdout

    branch("version-acl", "web@2:/etc/motd", "--nobody")
    branch("cat", "monday:/etc/motd", token=member.token, status=1)
    assert "everyone" in branch("file-acl", "web:/tmp", "everyone=rc").stdout
    assert "no ACL" in branch("file-acl", "web:/tmp", "--inherit").stdout
    branch("acl", "web", "project:default=n")
    assert branch("show", "web", "--json", token=member.token)["rights"] == "n"
    assert branch("retain", "web", "--keep-days", "7", "--json")["retention"]["keep_days"] == 7
    branch("update", "mine", "--name", "done")
    branch("delete", "done")
    assert [one["name"] for one in branch("list", "--json")] == ["monday", "web"]


def test_each_failure_names_its_cause(branch, worker, tmp_path):
    branch("create", "web")
    (tmp_path / "page").write_text("<html>Not found</html>")
    (tmp_path / "empty").touch()
    for words, cause in [
        (["cat", "web"], "BRANCH:PATH"),
        (["cat", "web:/nothing"], "/nothing"),
        (["cat", "web@monday:/f"], "use --at"),
        (["cat", "web:/f", "--at", "monday"], "neither a version's number nor a time"),
        (["put", "web@1:/f", tmp_path / "page"], "never changes"),
        (["put", "web:/f", tmp_path], "is a folder"),
        (["put", "web:/f", tmp_path / "missing"], "No such file"),
        (["put", "web:/f", tmp_path / "page", "--if-version", "7"], "at version 1"),
        (["import", "web", tmp_path / "page"], "tar"),
        (["import", "web", tmp_path / "empty"], "empty"),
        (["chmod", "u+x", "web:/"], "octal"),
        (["chown", "root", "web:/"], "only numbers"),
        (["acl", "web", "terry"], "WHO=RIGHTS"),
        (["search"], "Give --path"),
    ]:
        result = branch(*words, status=1)
        assert (result.stdout, cause in result.stderr) == ("", True), result.stderr
    assert len(branch("log", "web", "--json")) == 1
