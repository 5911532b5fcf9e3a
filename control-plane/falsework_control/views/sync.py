"""One exchange with a host: its work lands, and it learns what to serve."""

from django.db import transaction

from falsework_control.events.timeline import record
from falsework_control.frame.locks import lock_until_commit
from falsework_control.images import collection, store
from falsework_control.views import access, holdings, hosts, landing
from falsework_control.views.documents import Answer, Report
from falsework_control.views.models import FileHost, Mount
from falsework_control.views.orders import Orders


def sync(name: str, report: Report) -> Answer:
    host = hosts.note(name, report)
    with transaction.atomic():
        # A host that tires of waiting asks again while its first request is still at work.
        lock_until_commit(f"file host {host.id}")
        collection.hold_off()
        held = {holding.tree_id: holding for holding in host.holdings.all()}
        waiting = landing.land(host, held, report)
        mounts = list(access.mounts().filter(host=host).order_by("id"))
        orders = Orders(mounts)
        holdings.update(host, held, report, orders, waiting)
        if report.known in ("", orders.digest):
            _note_mounts(mounts, report)
        if report.flushed > host.flushed:
            row = FileHost.objects.filter(id=host.id, flushed__lt=report.flushed)
            row.update(flushed=report.flushed)
    return Answer(
        grant=store.sign_grant("objects"),
        flush=host.flush,
        digest=orders.digest,
        mounts=None if report.known == orders.digest else orders.mounts,
        trees=list(orders.trees.values()),
        waiting=waiting,
    )


def _note_mounts(mounts: list[Mount], report: Report) -> None:
    reported = {one.id: one for one in report.mounts}
    for mount in mounts:
        said = reported.get(mount.id)
        values = {
            "served": said is not None,
            "hoarded": bool(said and said.hoarded and mount.hoard),
            "socket": (said and said.socket) or "",
        }
        if all(getattr(mount, key) == value for key, value in values.items()):
            continue
        # If it has been changed since it was read, the host serves what it was before.
        unchanged = Mount.objects.filter(id=mount.id, updated_at=mount.updated_at)
        if unchanged.update(**values) and said and not mount.served:
            record(mount, "serving", f"{mount.host} serves it.")
