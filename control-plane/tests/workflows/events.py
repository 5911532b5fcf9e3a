from falsework_control.events.models import Webhook
from falsework_control.events.reconcile import wake_webhooks
from falsework_control.events.timeline import record
from harness.interruptions import workflow


@workflow(Webhook)
def deliver_through_an_outage(settle, admin, project, receiver):
    receiver.requests.clear()
    admin.post("/webhooks", {"name": "hook", "url": receiver.url}, expect=201)
    record(project, "first", "First.")
    record(project, "second", "Second.")
    receiver.statuses = [200, 500]

    settle(jobs=[wake_webhooks])

    taken = [request.json["type"] for request in receiver.requests if request.status == 200]
    assert list(dict.fromkeys(taken)) == ["webhook.created", "project.first", "project.second"]
    assert admin.get("/webhooks/hook").json()["failures"] == 0
