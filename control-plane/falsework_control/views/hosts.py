"""The list of file hosts."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Count, QuerySet
from django.utils import timezone

from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict
from falsework_control.views import holdings
from falsework_control.views.documents import Report
from falsework_control.views.models import FileHost

NOTED_EVERY = timedelta(seconds=5)


def counted() -> QuerySet[FileHost]:
    return FileHost.objects.annotate(mount_count=Count("mounts"))


def least_loaded() -> FileHost:
    hosts = list(counted().filter(token_sha256="").order_by("mount_count", "name"))
    if not hosts:
        raise Conflict("No file host has reported yet. Run falsework-views.", code="no-host")
    return next((host for host in hosts if host.reachable), hosts[0])


def reserve(name: str, token_sha256: str) -> FileHost:
    return FileHost.objects.create(name=name, token_sha256=token_sha256, address="", port=0)


@transaction.atomic
def note(name: str, report: Report) -> FileHost:
    """That the host is there holds even if its work cannot land."""
    said = {"address": report.address, "port": report.port, "trouble": report.trouble}
    host, is_new = FileHost.objects.get_or_create(said, name=name)
    if is_new:
        record(host, "created", "It reported for the first time.")
    if report.trouble and (is_new or not host.trouble):
        record(host, "troubled", report.trouble)
    if report.flushed > host.flush:
        # It was forgotten, and remembers a count that the next flush must pass.
        said["flush"] = report.flushed
    now = timezone.now()
    if now > host.seen_at + NOTED_EVERY or any(getattr(host, key) != said[key] for key in said):
        host.update(seen_at=now, **said)
    return host


def forget(host: FileHost) -> None:
    record(host, "deleted", "It was forgotten.")
    holdings.release(list(host.holdings.all()))
    host.delete()
