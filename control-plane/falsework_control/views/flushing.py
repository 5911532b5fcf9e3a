"""Has hosts send the writes that they hold back, and waits for those to land."""

import time
from collections.abc import Collection
from uuid import UUID

from django.db.models import F

from falsework_control.frame.problems import Conflict
from falsework_control.views.models import FileHost, Holding

PATIENCE_SECONDS = 30
POLL_SECONDS = 0.1


def flush(branch_ids: Collection[UUID], *, force: bool = False) -> None:
    """Call outside a transaction: the hosts must see the wish, and need the branches' locks."""
    holders = Holding.objects.filter(branch__in=list(branch_ids), writable=True)
    hosts = FileHost.objects.filter(id__in=set(holders.values_list("host", flat=True)))
    hosts.update(flush=F("flush") + 1)
    wanted = dict(hosts.values_list("id", "flush"))
    deadline = time.monotonic() + PATIENCE_SECONDS
    while late := [host for host in hosts.order_by("name") if host.flushed < wanted[host.id]]:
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
