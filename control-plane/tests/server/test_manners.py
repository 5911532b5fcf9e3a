import base64
import json
from collections import Counter

import httpx
import pytest
from django.db import OperationalError, connection
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from falsework_control.accounts.api import projects
from falsework_control.accounts.models import Project
from falsework_control.events.models import Event
from falsework_control.server import limits
from harness.clients import Api
from harness.races import race

ONCE = {"Idempotency-Key": "once"}


def fields(response):
    assert response["Content-Type"] == "application/problem+json"
    return [error["field"] for error in response.json()["errors"]]


def test_pages_neither_skip_nor_repeat_while_rows_come_and_go(operator):
    moment = timezone.now()
    Project.objects.bulk_create(Project(name=f"p{n}", created_at=moment) for n in range(10))
    seen, cursor = [], ""
    while cursor is not None:
        page = operator.get("/projects", limit=3, cursor=cursor, search="P").json()
        seen += [item["name"] for item in page["items"]]
        Project.objects.filter(name=seen[-1]).delete()
        cursor = page["next_cursor"]
    assert sorted(seen) == [f"p{n}" for n in range(10)]


@pytest.mark.parametrize("content", [None, 7, [], [2, "a", "b"], [1, "x", "y"], [1, 2, {}], [1]])
def test_a_cursor_that_was_not_given_out_is_refused(operator, content):
    cursor = base64.urlsafe_b64encode(json.dumps(content).encode()).decode()
    assert fields(operator.get("/projects", cursor=cursor, expect=422)) == ["cursor"]


def test_an_error_names_every_field_at_fault(operator):
    reply = operator.post("/projects", {"name": "a b", "descripton": ""}, expect=422)
    assert fields(reply) == ["name", "descripton"]
    assert fields(operator.post("/projects", {"name": "default"}, expect=409)) == ["name"]
    assert fields(operator.get("/users", operater="true", expect=422)) == ["operater"]
    assert fields(operator.get("/users", limit=501, expect=422)) == ["limit"]
    assert fields(operator.get("/users/a%00", expect=422)) == ["user"]
    assert fields(operator.get("/nothing", expect=404)) == []
    assert operator.put("/projects", expect=405)["Allow"] == "GET, POST"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"\xff\xfe\xfd", 400),
        (b'{"name": NaN}', 400),
        (b'{"name": ' + b"9" * 5000 + b"}", 400),
        (b"[]", 422),
        (b'{"name": "a", "description": "\\u0000"}', 422),
        (b'{"name": "a", "description": "\\ud800"}', 422),
        (b"[" * 40 + b"]" * 40, 422),
        (b"[" * 100_000, 422),
        (b" " * (2**20 + 1), 413),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_body_is_a_problem(operator, body, status):
    assert operator.post("/projects", content=body, expect=status).json()["status"] == status


def test_a_body_without_a_length_is_cut_off_as_it_arrives(live_url):
    pieces = (b" " * 2**16 for _ in range(17))
    reply = httpx.post(f"{live_url}/api/v1/auth/login", content=pieces, timeout=60)
    assert reply.json()["code"] == "too-large"


def test_a_crash_undoes_the_request_and_tells_nothing(operator, monkeypatch, caplog):
    send = projects.changed.send
    monkeypatch.setattr(projects.changed, "send", lambda *a, **k: (send(*a, **k), {}["inner"]))
    reply = operator.post("/projects", {"name": "new"}, expect=500)
    assert "inner" not in reply.text
    assert "inner" in caplog.text
    assert not Project.objects.filter(name="new").exists()
    assert not Event.objects.exists()


def test_a_repeated_request_gets_the_first_reply(operator, admin):
    first = operator.post("/tokens", {"role": "viewer"}, headers=ONCE, expect=201)
    again = operator.post("/tokens", {"role": "viewer"}, headers=ONCE, expect=201)
    assert (again.json(), again["Idempotent-Replayed"]) == (first.json(), "true")

    reused = operator.post("/tokens", {"role": "admin"}, headers=ONCE, expect=422)
    assert reused.json()["code"] == "key-reused"
    anothers = admin.post("/tokens", {"role": "viewer"}, headers=ONCE, expect=201)
    assert anothers.json()["token"] != first.json()["token"]


def test_a_refusal_does_not_use_up_its_key(operator):
    operator.delete("/projects/new", headers=ONCE, expect=404)
    operator.post("/projects", {"name": "new"}, expect=201)
    for _ in range(2):
        operator.delete("/projects/new", headers=ONCE, expect=204)


def test_racing_repeats_do_the_work_once(transactional_db, operator):
    def create(_):
        return Api(operator.token).post("/projects", {"name": "new"}, headers=ONCE, expect=201)

    assert len({reply.json()["id"] for reply in race(8, create)}) == 1


def test_an_etag_saves_a_read_and_guards_a_write(admin):
    path = "/projects/default"
    etag = admin.get(path)["ETag"]
    admin.get(path, headers={"If-None-Match": f'"other", W/{etag}'}, expect=304)

    changed = admin.patch(path, {"description": "a"}, headers={"If-Match": etag}, expect=200)
    admin.patch(path, {"description": "b"}, headers={"If-Match": etag}, expect=412)

    current = admin.get(path, headers={"If-None-Match": etag}, expect=200)
    assert (current["ETag"], current.json()["description"]) == (changed["ETag"], "a")


def test_of_racing_writers_with_one_etag_one_wins(transactional_db, admin):
    headers = {"If-Match": admin.get("/projects/default")["ETag"]}

    def write(n):
        return Api(admin.token).patch("/projects/default", {"description": str(n)}, headers=headers)

    assert Counter(reply.status_code for reply in race(8, write)) == {200: 1, 412: 7}


@pytest.mark.parametrize("with_redis", [True, False])
def test_the_rate_limit_is_each_users_own(
    with_redis, admin, viewer, settings, request, monkeypatch
):
    if with_redis:
        request.getfixturevalue("redis")
        monkeypatch.setattr(limits, "_local", None)
    monkeypatch.setattr(limits, "WINDOW_SECONDS", 10**9)
    settings.RATE_LIMIT = 2
    second = Api(admin.post("/tokens", {"role": "viewer"}).json()["token"])
    admin.get("/caller", expect=200)

    assert int(second.get("/caller", expect=429)["Retry-After"]) > 0
    viewer.get("/caller", expect=200)
    second.get("/health", expect=200)


def test_routes_that_need_no_credentials_are_limited_by_address(stranger, settings, monkeypatch):
    monkeypatch.setattr(limits, "_local", limits._LocalCounts())
    monkeypatch.setattr(limits, "WINDOW_SECONDS", 10**9)
    settings.PUBLIC_RATE_LIMIT = 2
    for path, status in (("/version", 200), ("/metrics", 200), ("/version", 429), ("/ready", 200)):
        stranger.get(path, expect=status)
    assert stranger.client.get("/api/v1/version", REMOTE_ADDR="192.0.2.1").status_code == 200


def test_without_the_database_it_is_alive_but_not_ready(stranger, viewer):
    def away(*_):
        raise OperationalError("connection refused")

    assert stranger.get("/ready", expect=200).json() == {"status": "ok", "redis": False}
    with connection.execute_wrapper(away):
        stranger.get("/health", expect=200)
        stranger.get("/ready", expect=503)
        assert viewer.get("/projects", expect=503)["Retry-After"]
        assert "falsework_database_up 0.0" in stranger.get("/metrics", expect=200).text


def test_metrics_count_requests_by_operation(stranger):
    def refused():
        families = text_string_to_metric_families(stranger.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == "falsework_requests_total"
            and sample.labels == {"operation": "list_users", "status": "401"}
        )

    before = refused()
    stranger.get("/users", expect=401)
    assert refused() == before + 1
