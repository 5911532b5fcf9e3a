"""Has hosts send the writes that they hold back, and waits for those to land."""

import time
from collections.abc import Collection
from uuid import UUID

from django.db.models import F, Q

from falsework_control.frame.problems import Conflict
from falsework_control.views.models import FileHost, Holding

PATIENCE_SECONDS = 30
POLL_SECONDS = 0.1


def flush(tree_ids: Collection[UUID], *, force: bool = False) -> None:
    """Call outside a transaction: the hosts must see the wish, and need the branches' locks."""
    _flush(Q(tree_id__in=list(tree_ids)), force=force)


def flush_host(host: FileHost) -> None:
    _flush(Q(host=host), force=False)


def _flush(wanted_trees: Q, *, force: bool) -> None:
    holders = Holding.objects.filter(wanted_trees, writable=True)
    hosts = FileHost.objects.filter(id__in=set(holders.values_list("host", flat=True)))
    hosts.update(flush=F("flush") + 1)
    wanted = dict(hosts.values_list("id", "flush"))
    deadline = time.monotonic() + PATIENCE_SECONDS

    def is_late(host: FileHost) -> bool:
        return host.flushed < wanted[host.id] or holders.filter(host=host, behind=True).exists()

    while late := list(filter(is_late, hosts.order_by("name"))):
        is_over = time.monotonic() > deadline
        given_up = [host for host in late if is_over or not host.reachable]
        if given_up and not force:
            raise Conflict(
                f"The file host {given_up[0]} may hold writes that it has not sent. "
                "Try again; a snapshot or a fork can also be forced to go on without them.",
                code="host-silent",
                retry_after=5,
            )
        if given_up == late:
            return
        time.sleep(POLL_SECONDS)
