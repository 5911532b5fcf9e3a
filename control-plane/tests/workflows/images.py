import hashlib
from contextlib import contextmanager
from unittest import mock

from falsework_control.images import store as gateway
from falsework_control.images.models import ImageImport
from harness.interruptions import point, workflow
from harness.mirror import Reply
from harness.servers import wait_for
from harness.store import MIB, disk, exported, upload

OLDER, DISK = disk(1), disk(2)


def mortal_store():
    """The real store, with a point on each side of every call. It answers once it has imported."""
    call, start_import = gateway._call, gateway.start_import

    @contextmanager
    def between_points(*arguments, **options):
        point()
        with call(*arguments, **options) as response:
            point()
            yield response

    def wait_while_importing(upload_id):
        def state():
            with call("GET", f"/uploads/{upload_id}", allow=404) as response:
                return gateway.Upload.model_validate_json(response.read()).state

        wait_for(lambda: state() != "importing")

    def import_whole(upload_id, checksum):
        try:
            return start_import(upload_id, checksum)
        finally:
            wait_while_importing(upload_id)

    return mock.patch.multiple(gateway, _call=between_points, start_import=import_whole)


@workflow(ImageImport)
def download_a_file_that_changes_and_is_cut(settle, member, store, mirror):
    cuts = Reply(OLDER, cut_after=2 * MIB), Reply(DISK), Reply(DISK, cut_after=3 * MIB)
    wish = {
        "name": "os",
        "url": mirror.serve("/os", *cuts, DISK),
        "checksum": mirror.serve("/SUMS", hashlib.sha256(DISK).hexdigest().encode()),
    }
    member.post("/image-imports", wish, expect=201)

    with mortal_store():
        settle()

    assert [version["number"] for version in member.items("/images/os/versions")] == [1]
    assert exported(member, "os") == DISK
    assert store.uploads() == []


@workflow(ImageImport)
def upload_a_good_a_bad_and_a_cancelled_file(settle, member, store):
    upload(member, "good", DISK)
    upload(member, "bad", DISK, checksum="0" * 64)
    member.post(f"/image-imports/{upload(member, 'cancelled', DISK)['id']}/cancel", expect=200)

    with mortal_store():
        settle()

    states = {job["name"]: job["state"] for job in member.items("/image-imports")}
    assert states == {"good": "done", "bad": "failed", "cancelled": "cancelled"}
    assert [(image["name"], image["version"]) for image in member.items("/images")] == [("good", 1)]
    assert store.uploads() == []
