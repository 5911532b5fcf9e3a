import json
import threading
from datetime import timedelta
from itertools import islice

import pytest
from django.db import connection, transaction
from django.utils import timezone

from falsework import event_stream
from falsework.client import Client
from falsework.errors import ApiError
from falsework_control.events import stream
from falsework_control.events.api import events as routes
from falsework_control.events.timeline import record


@pytest.fixture
def read(live_url, viewer):
    """Gives the types of the events that are there now, and the id to resume from."""
    client = Client(live_url, viewer.token)

    def read(last_id=None, **query):
        headers = {"Last-Event-ID": last_id} if last_id else None
        with client.stream("events", "stream", headers=headers, seconds=0, **query) as response:
            assert response.headers["Content-Type"] == "text/event-stream"
            lines = [line.partition(": ") for line in response.iter_lines()]
        types = [json.loads(value)["type"] for name, _, value in lines if name == "data"]
        return types, [value for name, _, value in lines if name == "id"][-1]

    return read


def test_it_resumes_with_what_the_caller_may_see(read, project, other_project, monkeypatch):
    monkeypatch.setattr(routes, "EVENTS_PER_READ", 2)
    record(project, "before", "")
    nothing, position = read()
    for verb in "abc":
        record(project, verb, "")
        record(other_project, "hidden", "")

    seen, end = read(position)

    assert (nothing, seen) == ([], ["project.a", "project.b", "project.c"])
    assert read(end, after=0) == ([], end)
    assert read(after=0, type=["project.before", "node.*"])[0] == ["project.before"]


def test_an_event_that_commits_late_is_not_skipped(read, project):
    recorded, commit = threading.Event(), threading.Event()

    def dawdle():
        with transaction.atomic():
            record(project, "slow", "")
            recorded.set()
            commit.wait()
        connection.close()

    writer = threading.Thread(target=dawdle, daemon=True)
    writer.start()
    recorded.wait()
    record(project, "quick", "")
    first, position = read(after=0)
    commit.set()
    writer.join()

    assert (first, read(position)[0]) == (["project.quick"], ["project.slow"])


def test_a_reader_who_has_missed_too_much_is_told(read, project):
    record(project, "seen", "")
    _, position = read()
    record(project, "missed", "")
    stream.publish()
    stream.prune(timezone.now() + timedelta(seconds=1))

    for lost in (position, "999"):
        with pytest.raises(ApiError) as refusal:
            read(lost)
        assert refusal.value.code == "position-lost"


def test_a_follower_gets_each_event_once_across_reconnections(live_url, viewer, project):
    record(project, "0", "two\n\nlines\u2028")
    events = event_stream.follow(Client(live_url, viewer.token), pytest.fail, 0, seconds=0)
    assert next(events)["message"] == "two\n\nlines\u2028"
    for verb in "123":
        record(project, verb, "")
    assert [event["type"][-1] for event in islice(events, 3)] == ["1", "2", "3"]


def test_an_open_stream_is_live(live_url, viewer, admin):
    with Client(live_url, viewer.token).stream("events", "stream") as response:
        admin.patch("/projects/default", {"description": "new"}, expect=200)
        line = next(line for line in response.iter_lines() if line.startswith("data: "))
    event = json.loads(line.removeprefix("data: "))
    assert (event["type"], event["actor"]) == ("project.updated", admin.user.name)


def test_the_commands_list_and_follow(falsework):
    for name in ("a", "b"):
        falsework("project", "create", name)
    (newest,) = falsework("event", "list", "--limit", 1, "--type", "project.*", "--json")
    assert newest["resource_name"] == "b"
    assert falsework("event", "follow", "--past", "--limit", 1, "--json")["resource_name"] == "a"
    assert falsework("event", "follow", "--past", "--limit", 2).stdout.count("Created.") == 2
