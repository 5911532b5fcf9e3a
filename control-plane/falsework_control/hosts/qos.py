"""What each interface is promised, and what its host says that it got."""

from collections.abc import Collection
from datetime import timedelta
from typing import Any

from django.db.models import Q, Sum
from django.utils import timezone

from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.frame.capacity import take_turn
from falsework_control.frame.problems import Conflict, Invalid
from falsework_control.hosts import placement
from falsework_control.hosts.documents import Meter
from falsework_control.hosts.models import Host, Interface, InterfaceKind, QosSample

SAMPLE_MS = 5000
SAMPLES_KEPT = timedelta(days=1)
SATURATED = 0.9
"""An interface that had work for less of the time than this did not ask for more than it got."""
KEPT = 0.95


def _guaranteed(project: Project) -> int:
    interfaces = Interface.objects.filter(project=project)
    return int(interfaces.aggregate(n=Sum("guarantee", default=0))["n"])


GUARANTEED = Quota("guaranteed_bytes_per_second", used=_guaranteed)


def share(interface: Interface) -> dict[str, Any]:
    terms = {name: getattr(interface, name) for name in ("guarantee", "limit", "weight")}
    return {"interface": interface.id, **terms}


def change(interface: Interface, guarantee: int, limit: int | None, weight: int) -> None:
    if limit is not None and limit < guarantee:
        raise Invalid("The limit is below the guarantee.", field="limit_bytes_per_second")
    if (more := guarantee - interface.guarantee) > 0:
        take_turn()
        GUARANTEED.claim(interface.project, more)
        machine, given = interface.machine, placement.loads()
        hosts = [machine.host, machine.next_host]
        if interface.kind == InterfaceKind.DISK:
            hosts = [machine.disk.host, machine.next_disk_host]
        for host in filter(None, hosts):
            if more > (spare := placement.spare_rate(host, given[host.id], interface.kind)):
                raise Conflict(
                    f"Its host can guarantee it at most {interface.guarantee + spare:,} bytes a "
                    f"second. An operator sets what a host's {interface.kind} can do.",
                    code="cannot-guarantee",
                    field="guarantee_bytes_per_second",
                )
    # A sample must not span two sets of terms.
    interface.update(guarantee=guarantee, limit=limit, weight=weight, meter=None)


def check_capacity(host: Host) -> None:
    """Refuses capacities that are less than the host has guaranteed."""
    take_turn()
    given = placement.loads()[host.id]
    for kind in InterfaceKind:
        if (short := -placement.spare_rate(host, given, kind)) > 0:
            message = f"It has guaranteed {short:,} bytes a second more than that."
            raise Conflict(message, code="cannot-guarantee", field=f"{kind}_bytes_per_second")


def sample(host: Host, meters: Collection[Meter]) -> list[tuple[Interface, QosSample]]:
    """Turns counters into samples. Returns those with which a breach begins."""
    by_id, now = {meter.interface: meter for meter in meters}, timezone.now()
    here = Q(kind=InterfaceKind.DISK, machine__volume__host=host)
    here |= Q(kind=InterfaceKind.NETWORK, machine__host=host)
    breaches = []
    for interface in Interface.objects.filter(here, id__in=by_id):
        meter, last = by_id[interface.id], interface.meter
        mark: dict[str, Any] = meter.model_dump(exclude={"interface"}) | {
            "host": str(host.id),
            "breached": False,
        }
        if last and last["host"] == mark["host"]:
            span, moved, busy = (mark[it] - last[it] for it in ("elapsed_ms", "bytes", "busy_ms"))
            if 0 <= span < SAMPLE_MS:
                continue
            if min(span, moved, busy) >= 0:
                rate, busy_share = 1000 * moved // span, min(busy / span, 1)
                promised = interface.guarantee * busy_share
                mark["breached"] = busy_share >= SATURATED and rate < KEPT * promised
                taken = interface.samples.create(
                    ended_at=now,
                    seconds=span / 1000,
                    bytes_per_second=rate,
                    busy_share=round(busy_share, 3),
                    guarantee=interface.guarantee,
                    limit=interface.limit,
                    breached=mark["breached"],
                )
                if taken.breached and not last["breached"]:
                    breaches.append((interface, taken))
        Interface.objects.filter(id=interface.id, updated_at=interface.updated_at).update(
            meter=mark
        )
    return breaches


def forget_old_samples() -> None:
    QosSample.objects.filter(ended_at__lt=timezone.now() - SAMPLES_KEPT).delete()
