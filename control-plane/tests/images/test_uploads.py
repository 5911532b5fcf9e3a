import gzip
import hashlib
import io
import subprocess
import tarfile
from datetime import timedelta

import pytest
from django.utils import timezone

from falsework_control.images import store as gateway
from falsework_control.images.models import ImageImport
from harness.store import LINUX, MIB, add_image, disk, exported, outcome, upload
from harness.workflows import settle

pytestmark = pytest.mark.usefixtures("store")

DISK = disk()


def begin(api, expect=201, **wish):
    wish = {"name": "os", "file_bytes": len(DISK), **wish}
    return api.post("/image-imports", wish, expect=expect).json()


def send(api, job, start, stop=None, expect=200):
    path = f"/image-imports/{job['id']}/content"
    return api.put(path, content=DISK[start:stop], offset=start, expect=expect).json()


def tarball():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("etc/hostname"))
    return packed.getvalue()


def test_a_disk_comes_back_as_it_went_in(member, store):
    image = add_image(member, "os", DISK)

    assert (image["size_bytes"], image["streamable"], image["warnings"]) == (len(DISK), True, [])
    assert image["data_bytes"] < len(DISK) / 2
    assert exported(member, "os") == DISK
    assert store.uploads() == []


def test_the_format_is_told_by_content(member, tmp_path):
    (tmp_path / "raw").write_bytes(DISK)
    subprocess.run(["qemu-img", "convert", "-O", "qcow2", "raw", "out"], cwd=tmp_path, check=True)

    packed = gzip.compress((tmp_path / "out").read_bytes())
    outcome(member, upload(member, "os", packed, file_name="disk.vmdk"))

    version = member.get("/images/os/versions/1").json()
    assert (version["format"], version["compression"]) == ("qcow2", "gzip")
    assert exported(member, "os") == DISK


def test_a_disk_that_cannot_boot_is_imported_with_a_warning(member):
    image = add_image(member, "os", disk(partition_type=LINUX))

    assert not image["streamable"]
    assert "no EFI system partition" in image["warnings"][0]


@pytest.mark.parametrize(
    ("content", "wish", "code"),
    [
        pytest.param(DISK[: 2 * MIB], {}, "truncated", id="short disk"),
        pytest.param(gzip.compress(DISK)[:-1000], {}, "truncated", id="short gzip"),
        pytest.param(b"<!DOCTYPE html><title>Sign in</title>", {}, "error-page", id="page"),
        pytest.param(tarball(), {}, "tarball", id="tarball"),
        pytest.param(DISK, {"checksum": "0" * 64}, "checksum-mismatch", id="checksum"),
    ],
)
def test_a_refused_file_names_the_cause_and_leaves_nothing(member, store, content, wish, code):
    job = outcome(member, upload(member, "os", content, **wish))

    assert (job["state"], job["error"]["code"]) == ("failed", code)
    assert (member.items("/images"), store.uploads()) == ([], [])


def test_a_checksum_file_is_read_by_the_files_name(member):
    digest = hashlib.sha512(DISK).hexdigest()
    sums = f"{'0' * 128}  other.raw\n{digest}  os.raw\n"

    outcome(member, upload(member, "os", DISK, checksum=sums, file_name="/srv/os.raw"))

    assert member.get("/images/os/versions/1").json()["checksum"] == f"sha512:{digest}"
    problem = begin(member, checksum=sums, file_name="third.raw", expect=422)
    assert problem["errors"][0]["field"] == "checksum"


def test_pieces_may_be_repeated_but_not_skipped(member):
    job = begin(member)
    send(member, job, 0, MIB)
    assert send(member, job, 0, 2 * MIB)["received_bytes"] == 2 * MIB
    assert member.items("/images") == []

    gap = send(member, job, 3 * MIB, expect=409)
    assert (gap["code"], gap["received_bytes"]) == ("offset-gap", 2 * MIB)

    assert send(member, job, 2 * MIB)["state"] == "importing"
    outcome(member, job)
    assert send(member, job, 2 * MIB)["state"] == "done"
    assert exported(member, "os") == DISK


def test_a_piece_may_not_end_past_the_file(member):
    problem = send(member, begin(member, file_bytes=100), 0, 101, expect=422)
    assert problem["errors"][0]["field"] == "offset"


def test_only_the_very_same_wish_resumes_an_upload(member):
    job = begin(member, resume_key="key")
    send(member, job, 0, MIB)

    assert begin(member, resume_key="key")["received_bytes"] == MIB
    for change in ({"resume_key": "other"}, {"name": "other"}, {"checksum": "0" * 64}):
        assert begin(member, **{"resume_key": "key", **change})["id"] != job["id"]


def test_an_upload_outlives_a_killed_store(member, store):
    job = begin(member)
    send(member, job, 0, 2 * MIB)
    store.kill()
    assert send(member, job, 2 * MIB, expect=503)["code"] == "store-unavailable"

    store.start()
    send(member, job, 2 * MIB)
    settle(rounds=1)
    store.kill()
    store.start()

    assert outcome(member, job)["state"] == "done"
    assert exported(member, "os") == DISK


def test_an_upload_that_the_store_has_lost_is_asked_for_again(member):
    job = upload(member, "os", DISK)
    gateway.drop(job["id"])
    settle(rounds=1)

    job = member.get(f"/image-imports/{job['id']}").json()
    assert (job["state"], job["received_bytes"]) == ("uploading", 0)


def test_a_cancelled_upload_takes_no_more_and_frees_its_space(member, store):
    job = begin(member)
    send(member, job, 0, 2 * MIB)

    member.post(f"/image-imports/{job['id']}/cancel", expect=200)

    assert send(member, job, 2 * MIB, expect=409)["code"] == "wrong-state"
    assert outcome(member, job)["actions"] == []
    assert store.uploads() == []


def test_an_abandoned_upload_expires(member, store):
    job = begin(member)
    send(member, job, 0, MIB)
    ImageImport.objects.update(expires_at=timezone.now() - timedelta(seconds=1))

    assert outcome(member, job)["error"]["code"] == "expired"
    assert store.uploads() == []


def test_the_stores_size_limit_is_named_at_the_first_piece(member, store):
    store.kill()
    store.start(MAX_DISK_BYTES=MIB)

    assert send(member, begin(member), 0, 512)["error"]["code"] == "too-large"


def test_files_on_their_way_count_towards_the_quota(member, project):
    project.update(quota_limits={"image_bytes": len(DISK)})
    job = begin(member)
    assert begin(member, name="second", expect=409)["quota"] == "image_bytes"

    send(member, job, 0)
    assert outcome(member, job)["state"] == "done"


def test_a_small_file_cannot_expand_past_the_quota(member, project):
    packed = gzip.compress(b"\xaa" * 4 * MIB)
    project.update(quota_limits={"image_bytes": MIB})

    assert outcome(member, upload(member, "os", packed))["error"]["code"] == "quota-exceeded"
    assert member.items("/images") == []
