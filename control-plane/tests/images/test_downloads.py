import base64
import gzip
import hashlib

import pytest

from falsework_control.images import download
from falsework_control.images.models import ImageImport
from harness.mirror import Reply, mirroring
from harness.store import MIB, disk, exported, outcome
from harness.workflows import settle

pytestmark = pytest.mark.usefixtures("store")

DISK, NEWER = disk(), disk(seed=1)
GZIPPED = gzip.compress(DISK)
ENCODED = {"Content-Encoding": "gzip"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def begin(api, url, expect=201, **wish):
    return api.post("/image-imports", {"name": "os", "url": url, **wish}, expect=expect).json()


def fetch(api, url, **wish):
    return outcome(api, begin(api, url, **wish))


def redirect(url):
    return Reply(status=302, headers={"Location": url})


def test_a_file_and_its_checksum_list_are_fetched_through_redirects(member, mirror):
    mirror.serve("/pool/1234", DISK)
    url = mirror.serve("/my%20os.raw", redirect("/pool/1234"))
    sums = mirror.serve("/SUMS", f"{sha256(DISK)}  my os.raw\n{'0' * 64}  1234\n".encode())

    job = fetch(member, url, checksum=sums)

    assert (job["state"], job["checksum"]) == ("done", f"sha256:{sha256(DISK)}")
    assert job["received_bytes"] == job["file_bytes"] == len(DISK)
    assert exported(member, "os") == DISK


def test_a_cut_download_goes_on_from_where_it_stopped(member, mirror):
    cut = Reply(DISK, cut_after=MIB // 2)

    fetch(member, mirror.serve("/os", cut, Reply(status=503), cut))

    asked = [request.headers["Range"] for request in mirror.requests]
    assert asked[:4] == [None, f"bytes={MIB // 2}-", f"bytes={MIB // 2}-", f"bytes={MIB}-"]
    assert exported(member, "os") == DISK


@pytest.mark.parametrize(
    ("first", "then"),
    [
        pytest.param({}, {}, id="ignores If-Range"),
        pytest.param({}, {"ranges": False}, id="ignores Range"),
        pytest.param({"headers": {"ETag": None}}, {"headers": {"ETag": None}}, id="no tag"),
        pytest.param({"headers": {"ETag": 'W/"1"'}}, {"headers": {"ETag": 'W/"1"'}}, id="weak tag"),
    ],
)
def test_two_versions_of_a_file_are_never_spliced(member, mirror, first, then):
    url = mirror.serve("/os", Reply(DISK, cut_after=2 * MIB, **first), Reply(NEWER, **then))

    fetch(member, url)

    assert exported(member, "os") == NEWER


@pytest.mark.parametrize(
    ("path", "sent", "published"),
    [
        pytest.param("/os.raw", GZIPPED, DISK, id="in transit"),
        pytest.param("/os.raw.gz", GZIPPED, GZIPPED, id="only said to be"),
        pytest.param("/os.raw.gz", gzip.compress(GZIPPED), GZIPPED, id="twice"),
    ],
)
def test_the_checksum_is_of_the_published_file_however_it_is_encoded(
    member, mirror, path, sent, published
):
    url = mirror.serve(path, Reply(sent, headers=ENCODED))

    assert fetch(member, url, checksum=sha256(published))["error"] is None
    assert exported(member, "os") == DISK


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(status=404), "answered 404 Not Found"),
        (Reply(status=503), "answered 503 Service Unavailable. It was tried 5 times"),
        (Reply(DISK, cut_after=MIB, ranges=False), "truncated"),
        (Reply(GZIPPED[:-1000], headers=ENCODED), "truncated"),
        (Reply(DISK, headers={"Content-Encoding": "br"}), "encoded the file with br"),
        (Reply(), "empty"),
        (Reply(b"<html><h1>Please sign in</h1></html>"), "error page"),
        (redirect("/os"), "redirected over 10 times"),
        (redirect("ftp://127.0.0.1/os"), "not an http"),
        (redirect("http://127.0.0.1:port/os"), "Invalid port"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_download_names_the_cause(member, mirror, store, reply, words):
    job = fetch(member, mirror.serve("/os", reply))

    assert words in job["error"]["message"]
    assert (member.items("/images"), store.uploads()) == ([], [])


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(status=404), "The checksum file cannot be fetched"),
        (Reply(b"<html></html>"), "is a web page"),
        (Reply(DISK), "larger than 512 KiB"),
    ],
    ids=["missing", "page", "huge"],
)
def test_a_bad_checksum_list_stops_the_import_before_the_download(member, mirror, reply, words):
    job = fetch(member, mirror.serve("/os", DISK), checksum=mirror.serve("/SUMS", reply))

    assert words in job["error"]["message"]
    assert [request.path for request in mirror.requests] == ["/SUMS"]


def test_a_checksum_list_has_a_deadline(member, mirror, monkeypatch):
    monkeypatch.setattr(download, "SMALL_FILE_SECONDS", -1)
    sums = mirror.serve("/SUMS", sha256(DISK).encode())

    job = fetch(member, mirror.serve("/os", DISK), checksum=sums)

    assert "took longer" in job["error"]["message"]


def test_a_download_of_unknown_length_warns_unless_it_was_checked(member, mirror):
    url = mirror.serve("/os", Reply(DISK, headers={"Content-Length": None}))

    assert "may have gone unnoticed" in fetch(member, url)["warnings"][0]
    assert fetch(member, url, checksum=sha256(DISK))["warnings"] == []


def test_a_download_stops_at_the_quota_whether_or_not_its_length_is_known(member, mirror, project):
    project.update(quota_limits={"image_bytes": MIB})
    for headers in ({}, {"Content-Length": None}):
        job = fetch(member, mirror.serve("/os", Reply(DISK, headers=headers)))
        assert job["error"]["code"] == "quota-exceeded"


def test_a_urls_secrets_go_to_its_own_server_alone(member, operator, mirror):
    with mirroring() as other:
        url = mirror.serve("/os", redirect(other.serve("/os", DISK)))
        job = fetch(member, url.replace("//", "//me:hunter2@") + "?signature=hunter2")

    assert job["state"] == "done"
    basic = base64.b64encode(b"me:hunter2").decode()
    assert mirror.requests[0].headers["Authorization"] == f"Basic {basic}"
    assert other.requests[0].headers["Authorization"] is None
    assert "hunter2" not in repr([job, operator.items("/events")])
    assert ImageImport.objects.get().url is None


@pytest.mark.parametrize("field", ["url", "checksum"])
def test_loopback_is_refused_unless_the_operator_lists_it(member, mirror, settings, field):
    settings.ALLOWED_PRIVATE_TARGETS = []
    wish = {"name": "os", field: mirror.serve("/os", DISK)}
    if field == "checksum":
        wish["file_bytes"] = len(DISK)

    problem = member.post("/image-imports", wish, expect=422).json()

    assert (problem["code"], problem["errors"][0]["field"]) == ("refused-target", field)
    assert mirror.requests == []


def test_a_redirect_cannot_lead_to_an_address_that_is_not_listed(member, mirror):
    with mirroring("127.0.0.2") as unlisted:
        lure = mirror.serve("/lure", redirect(unlisted.serve("/os", DISK)))
        jobs = [fetch(member, lure), fetch(member, mirror.serve("/os", DISK), checksum=lure)]

    assert [job["error"]["code"] for job in jobs] == ["refused-target"] * 2
    assert unlisted.requests == []


def test_a_download_waits_for_its_turn(member, mirror, settings):
    settings.IMAGE_DOWNLOADS = 0
    job = begin(member, mirror.serve("/os", DISK))
    settle(rounds=3)
    assert mirror.requests == []

    settings.IMAGE_DOWNLOADS = 1
    assert outcome(member, job)["state"] == "done"
