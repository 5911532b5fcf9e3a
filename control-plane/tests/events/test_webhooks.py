import base64
import hmac

import pytest
from django.db import connection

from falsework_control.events import reconcile, webhooks
from falsework_control.events.timeline import record
from harness.servers import wait_for
from harness.workflows import settle


def deliver(rounds=30):
    reconcile.wake_webhooks()
    settle(rounds)


def types(receiver):
    return [request.json["type"] for request in receiver.requests]


def signed_with(secret, request):
    headers = request.headers
    message = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + request.body
    signature = hmac.digest(base64.b64decode(secret.removeprefix("whsec_")), message, "sha256")
    return headers["webhook-signature"] == f"v1,{base64.b64encode(signature).decode()}"


@pytest.fixture
def hook(admin, receiver):
    body = {"name": "hook", "url": receiver.url, "types": ["project.*"]}
    return admin.post("/webhooks", body, expect=201).json()


def test_a_project_gets_its_own_events_of_the_chosen_types(hook, receiver, project, other_project):
    record(other_project, "hidden", "")
    event = record(project, "shown", "Hello.", count=1)
    deliver()

    (request,) = receiver.requests
    assert signed_with(hook["secret"], request)
    assert request.headers["webhook-id"] == request.json["id"] == str(event.id)
    assert (request.json["version"], request.json["data"]) == (1, {"count": 1})


def test_only_an_operator_follows_everything(admin, operator, receiver, other_project):
    body = {"name": "all", "url": receiver.url, "everything": True}
    admin.post("/webhooks", body, expect=403)
    operator.post("/webhooks", body, expect=201)
    record(other_project, "shown", "")
    deliver()
    assert types(receiver) == ["webhook.created", "project.shown"]
    assert admin.items("/webhooks") == []


def test_a_dead_receiver_is_disabled_and_later_misses_nothing(
    hook, admin, receiver, project, monkeypatch
):
    monkeypatch.setattr(reconcile, "FAILURES_UNTIL_DISABLED", 3)
    receiver.statuses = [500] * 3
    record(project, "first", "")
    record(project, "second", "")
    deliver()
    state = admin.get("/webhooks/hook").json()
    assert (state["enabled"], state["last_error"]) == (False, "The receiver answered 500.")

    admin.patch("/webhooks/hook", {"enabled": True}, expect=200)
    deliver()
    assert types(receiver) == ["project.first"] * 4 + ["project.second"]


def test_the_guard_holds_at_creation_and_at_each_delivery(hook, admin, receiver, project, settings):
    settings.ALLOWED_PRIVATE_TARGETS = []
    refusal = admin.post("/webhooks", {"name": "new", "url": receiver.url}, expect=422).json()
    assert (refusal["code"], refusal["errors"][0]["field"]) == ("refused-target", "url")
    admin.patch("/webhooks/hook", {"url": receiver.url}, expect=422)

    record(project, "first", "")
    deliver(rounds=1)
    assert receiver.requests == []
    assert "private address" in admin.get("/webhooks/hook").json()["last_error"]


def test_a_delivery_waits_its_turn_without_holding_a_thread(hook, receiver, project):
    record(project, "first", "")
    with reconcile._turns, reconcile._turns, reconcile._turns:
        deliver(rounds=2)
    assert receiver.requests == []
    deliver()
    assert types(receiver) == ["project.first"]


def test_a_redirect_is_not_followed(hook, admin, receiver, project):
    admin.patch("/webhooks/hook", {"url": f"{receiver.url}?to={receiver.url}"}, expect=200)
    record(project, "first", "")
    deliver(rounds=1)
    assert [request.status for request in receiver.requests] == [302]


def test_the_url_and_the_secret_are_encrypted_at_rest(hook):
    with connection.cursor() as cursor:
        cursor.execute("SELECT url, secret FROM events_webhook")
        stored = b"".join(cursor.fetchone())
    assert b"127.0.0.1" not in stored
    assert webhooks.SECRET_PREFIX.encode() not in stored


def test_the_commands_drive_a_webhook_that_the_worker_delivers(falsework, worker, receiver):
    first = falsework("webhook", "create", "hook", receiver.url, "--type", "webhook.*").stdout
    wait_for(lambda: falsework("webhook", "show", "hook", "--json")["delivered_at"])
    second = falsework("webhook", "rotate-secret", "hook").stdout
    falsework("webhook", "update", "hook", "--all-types")
    falsework("project", "update", "default", "--description", "new")
    wait_for(lambda: len(receiver.requests) == 2)

    assert signed_with(first.strip(), receiver.requests[0])
    assert signed_with(second.strip(), receiver.requests[1])
    falsework("webhook", "delete", "hook")
    assert "hook" not in falsework("webhook", "list").stdout
