from datetime import timedelta

from django.utils import timezone

from falsework_control.events.models import AuditEntry
from falsework_control.events.reconcile import forget_the_past
from harness.keys import public_key


def test_it_says_who_did_what_and_who_was_refused(admin, member, viewer, outsider):
    key = member.post("/ssh-keys", {"name": "key", "public_key": public_key()}).json()
    viewer.delete("/ssh-keys/key", expect=403)
    outsider.delete(f"/ssh-keys/{key['id']}", expect=404)
    member.get("/ssh-keys/key", expect=200)
    member.delete("/ssh-keys/key", expect=204)

    def story(api):
        entries = reversed(api.items("/audit-entries"))
        return [(e["actor"], e["operation"], e["code"], e["resource_id"]) for e in entries]

    assert story(admin) == [
        ("default-member", "create_ssh_key", "", key["id"]),
        ("default-viewer", "delete_ssh_key", "forbidden", None),
        ("default-member", "delete_ssh_key", "", key["id"]),
    ]
    assert story(outsider) == [("other-admin", "delete_ssh_key", "not-found", None)]


def test_it_names_fields_and_never_their_values(operator):
    reply = operator.post("/users", {"name": "ada", "password": "hush"}, expect=422)
    assert "hush" not in reply.text
    operator.post("/users", {"name": "ada", "password": "hush hush hush"}, expect=201)
    assert operator.items("/audit-entries")[0]["fields"] == ["name", "password"]
    assert "hush" not in str(list(AuditEntry.objects.values()))


def test_it_is_kept_for_its_time(operator, settings):
    for name in ("old", "new"):
        operator.post("/projects", {"name": name}, expect=201)
    long_ago = timezone.now() - timedelta(days=settings.AUDIT_DAYS + 1)
    AuditEntry.objects.filter(resource_name="old").update(created_at=long_ago)
    forget_the_past()
    assert [entry["resource_name"] for entry in operator.items("/audit-entries")] == ["new"]
