import hashlib

import pytest

from falsework import image_files
from harness.store import LINUX, MIB, disk

pytestmark = pytest.mark.usefixtures("store", "worker")

DISK = disk(size=20 * MIB)
DIGEST = hashlib.sha256(DISK).hexdigest()


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "my os.raw"
    path.write_bytes(DISK)
    return path


def test_import_then_export_gives_the_same_bytes_in_a_sparse_file(falsework, file, tmp_path):
    sums, out = tmp_path / "SHA256SUMS", tmp_path / "out.raw"
    sums.write_text(f"{'0' * 64} *other.raw\r\n{DIGEST} *my os.raw\r\n", encoding="utf-16")
    out.write_bytes(b"\xff" * 30 * MIB)

    image = falsework("image", "import", file, "--name", "os", "--checksum", sums, "--json")
    version = falsework("image", "export", image["id"], out, "--json")

    assert version["checksum"] == f"sha256:{DIGEST}"
    assert out.read_bytes() == DISK
    assert out.stat().st_blocks * 512 < 2 * MIB


def test_import_from_a_url_shows_its_stages_and_warnings(falsework, mirror):
    url = mirror.serve("/os", disk(partition_type=LINUX))

    result = falsework("image", "import", url, "--name", "os")

    assert result.stdout == "Imported os, version 1.\n"
    assert "downloading" in result.stderr
    assert "warning: The image cannot be streamed" in result.stderr


def test_an_interrupted_upload_resumes(falsework, file, monkeypatch):
    offsets, read = [], image_files.Source.piece

    def piece(source, offset):
        offsets.append(offset)
        if len(offsets) == 2:
            raise KeyboardInterrupt
        return read(source, offset)

    monkeypatch.setattr(image_files.Source, "piece", piece)
    command = ("image", "import", file, "--name", "os", "--checksum", DIGEST)

    assert "resume" in falsework(*command, status=130).stderr
    falsework(*command)

    assert offsets == [0, 8 * MIB, 8 * MIB, 16 * MIB]


def test_each_failure_names_its_cause_on_standard_error(falsework, file, mirror, tmp_path):
    (tmp_path / "empty").touch()
    for arguments, words in [
        ([tmp_path / "missing"], "neither a file nor"),
        ([tmp_path], "is not a file"),
        ([tmp_path / "empty"], "is empty"),
        ([file, "--checksum", "SHA256SUMS"], "neither a digest, a file nor a URL"),
        ([file, "--checksum", DIGEST[:-1]], "63 hex digits"),
        ([file, "--checksum", "0" * 64], f"sha256 is {DIGEST}"),
        ([file, "--checksum", f"{mirror.url}/missing"], "answered 404"),
        ([file, "--checksum", file], "too large to be a checksum file"),
        ([f"{mirror.url}/missing"], "answered 404"),
    ]:
        result = falsework("image", "import", *arguments, "--name", "os", "--json", status=1)
        assert (result.stdout, words in result.stderr) == ("", True), result.stderr
    assert falsework("image", "list", "--json") == []


def test_a_failed_export_leaves_the_old_file_alone(falsework, file, store, monkeypatch):
    falsework("image", "import", file, "--name", "os")
    file.write_bytes(b"precious")
    store.kill()
    monkeypatch.setattr("falsework.client.LONGEST_PAUSE_SECONDS", 0)

    assert "image store" in falsework("image", "export", "os", file, status=1).stderr

    assert [path.read_bytes() for path in file.parent.glob("*.raw*")] == [b"precious"]


def test_versions_and_sharing(falsework, file, other_project, tmp_path):
    falsework("image", "import", file, "--name", "os")
    file.write_bytes(disk(seed=1))
    falsework("image", "import", file, "--name", "os")

    falsework("image", "export", "os@1", tmp_path / "old")
    assert (tmp_path / "old").read_bytes() == DISK
    assert "Deleted os@1" in falsework("image", "delete", "os@1").stdout
    assert [each["number"] for each in falsework("image", "versions", "os", "--json")] == [2]

    assert "shared with other" in falsework("image", "share", "os", "--with", "other").stdout
    assert "private" in falsework("image", "unshare", "os", "--with", "other").stdout
    falsework("image", "share", "os", "--public")
    falsework("image", "update", "os", "--name", "debian")
    listed = falsework("image", "list").stdout.splitlines()[1].split()
    assert listed[:4] == ["debian", "2", "default", "public"]


def test_an_import_is_cancelled_by_its_images_name(falsework, operator):
    operator.post("/image-imports", {"name": "os", "file_bytes": 1}, expect=201)

    falsework("image", "cancel", "os")

    assert "cancelled" in falsework("image", "imports").stdout
