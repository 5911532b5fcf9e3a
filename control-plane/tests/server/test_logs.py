import json
import logging
from io import StringIO
from uuid import uuid4

import pytest

from falsework_control.frame import logs
from harness.cloud import Cloud


@pytest.fixture
def written():
    """Gives what is logged from now on, in a format."""
    handler = logging.StreamHandler(StringIO())
    logging.root.addHandler(handler)

    def start(formatter):
        handler.setFormatter(formatter)
        return handler.stream

    yield start
    logging.root.removeHandler(handler)


def test_a_request_id_follows_its_work_and_no_later_work(fleet, member, agent):
    cloud, _ = Cloud(fleet, member), fleet.add()
    created = member.post("/instances", {"name": "web", "image": "debian"})["X-Request-Id"]
    cloud.reach("running")
    assert agent.get("/exports").json()["exports"][0]["request_id"] == created
    cloud.server().report("devirtualizing")
    stopped = member.post("/instances/web/stop")["X-Request-Id"]
    cloud.reach("stopped")

    def caused_by(id):
        return [e["type"] for e in member.items("/events", request_id=id, type="instance.*")][::-1]

    verbs = ("created", "deploying", "vmm-started", "running")
    assert caused_by(created) == [f"instance.{verb}" for verb in verbs]
    assert caused_by(stopped)[:2] == ["instance.stopping", "instance.stopped"]


def test_only_a_uuid_is_taken_as_a_clients_id(admin):
    def answered(sent):
        return admin.post("/projects", {}, headers={"X-Request-Id": sent})["X-Request-Id"]

    own = uuid4()
    assert {answered(text) for text in (own.hex, str(own), f"req-{own}")} == {f"req-{own}"}
    assert {entry["request_id"] for entry in admin.items("/audit-entries")} == {f"req-{own}"}
    assert "forged" not in answered("] forged")


def test_a_write_and_its_events_are_lines_of_json(transactional_db, operator, written):
    stream = written(logs.JsonFormatter())
    response = operator.post("/projects", {"name": "web"}, expect=201)
    event, request = map(json.loads, stream.getvalue().splitlines())

    assert event["request_id"] == request["request_id"] == response["X-Request-Id"]
    assert (event["event"], event["resource_id"]) == ("project.created", response.json()["id"])
    assert (request["operation"], request["status"]) == ("create_project", 201)


def test_a_users_text_cannot_begin_a_line(written):
    stream = written(logs.TextFormatter())
    logging.getLogger(__name__).warning("Named %s.", "one\nERROR two")
    assert stream.getvalue().endswith(": Named one\\nERROR two.\n")
