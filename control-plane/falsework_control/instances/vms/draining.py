"""Empties the hosts that are being drained.

Services and their clients share memory, so they go as one convoy: each client copies its disk and
shuts down, and then all arrive in one transaction. If one gives up, all stay.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from falsework_control.events import timeline
from falsework_control.frame.capacity import take_turn
from falsework_control.frame.problems import Conflict
from falsework_control.frame.records import Record
from falsework_control.hosts import placement
from falsework_control.hosts.models import Host, Machine
from falsework_control.instances import moves
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Instance
from falsework_control.instances.states import InstanceState
from falsework_control.instances.vms import errands, moving, placing
from falsework_control.services import catalog
from falsework_control.services.models import Link, Service
from falsework_control.views import flushing

MOVES_AT_ONCE = 2
"""Away from one host. A convoy may have more."""


@dataclass(frozen=True)
class Convoy:
    services: list[Service]
    client_ids: set[UUID]

    @classmethod
    def of(cls, service_id: UUID) -> "Convoy":
        service_ids = {service_id}
        while True:
            links = Link.objects.filter(service__in=service_ids)
            clients = set(links.values_list("machine", flat=True))
            used = Link.objects.filter(machine__in=clients).values_list("service", flat=True)
            if service_ids.issuperset(used):
                return cls(
                    list(catalog.services().filter(id__in=service_ids).order_by("id")), clients
                )
            service_ids.update(used)

    def lock(self) -> list[Instance]:
        """Its clients, unless they are no longer all of them."""
        clients = list(filter(None, (moves.lock(id=one) for one in sorted(self.client_ids))))
        take_turn()
        if Convoy.of(self.services[0].id) != self:
            raise Conflict("Its clients have changed.")
        return clients


def drain() -> None:
    """What cannot move yet says why on its timeline, and is tried again."""
    for convoy in _convoys(Q(machine__next_host__isnull=False)):
        with _explaining(convoy.services[0]):
            _advance(convoy)
    for host in Host.objects.filter(draining=True):
        here = Instance.objects.filter(Q(machine__host=host) | Q(machine__volume__host=host))
        under_way = here.filter(state=InstanceState.MOVING)
        for convoy in _convoys(Q(machine__host=host, machine__next_host=None)):
            if under_way.count() < MOVES_AT_ONCE:
                with _explaining(convoy.services[0]):
                    _set_out(convoy)
        alone = here.exclude(id__in=Link.objects.filter(machine__host=host).values("machine"))
        for instance in alone.exclude(state=InstanceState.MOVING).order_by("created_at"):
            if under_way.count() < MOVES_AT_ONCE:
                with _explaining(instance):
                    _evict(instance.id, host)


def _convoys(condition: Q) -> list[Convoy]:
    found: list[Convoy] = []
    for service in Service.objects.filter(condition).order_by("created_at"):
        if not any(service in convoy.services for convoy in found):
            found.append(Convoy.of(service.id))
    return found


@contextmanager
def _explaining(resource: Record) -> Iterator[None]:
    try:
        yield
    except Conflict as refusal:
        message = f"It cannot leave its host yet, which is being drained. {refusal.detail}"
        last = timeline.timeline(resource).last()
        if last is None or last.message != message:
            timeline.record(resource, "stays", message)


@transaction.atomic
def _evict(instance_id: UUID, host: Host) -> None:
    if (instance := moves.lock(id=instance_id)) and instance.machine:
        own = instance.machine.host
        moving.request(instance, None, None if own == host else own, force=False)


@transaction.atomic
def _set_out(convoy: Convoy) -> None:
    clients, old = convoy.lock(), convoy.services[0].machine.host
    machines = [service.machine for service in convoy.services]
    loads = [placement.load_of(machine) for machine in machines]
    rules: list[placement.Rule] = []
    for client in clients:
        moves.require(client, "move")
        loads.append(placement.load_of(client.vm, disk=client.vm.disk.host == old))
        rules += placing.wish(client, loads[-1]).rules
    total = placement.Load(*map(sum, zip(*map(astuple, loads), strict=True)))
    host = placement.choose(placement.Wish(total, rules))
    for client in clients:
        disk_host = client.vm.disk.host
        moving.begin(client, host, host if disk_host == old else disk_host, force=False)
    for service in convoy.services:
        service.machine.update(next_host=host)
        timeline.record(service, "moving", f"Moving it from host {old} to {host}.")


def _advance(convoy: Convoy) -> None:
    if _all_are_ready(convoy):
        for service in convoy.services:
            if service.file_host:
                flushing.flush_host(service.file_host)
        with transaction.atomic():
            if _all_are_ready(convoy):
                for service in convoy.services:
                    catalog.arrive(service)
                for client in Instance.objects.filter(id__in=convoy.client_ids):
                    moving.arrive(client)


@transaction.atomic
def _all_are_ready(convoy: Convoy) -> bool:
    """Calls the convoy off if one of its clients has given up."""
    clients = convoy.lock()
    under_way = [client for client in clients if client.state == InstanceState.MOVING]
    if under_way != clients:
        failure = Failure("convoy", "Nothing was moved: another client of its service cannot go.")
        for client in under_way:
            errands.give_up(client, failure)
        Machine.objects.filter(id__in=[each.id for each in convoy.services]).update(next_host=None)
    return under_way == clients and all(client.errand.get("is_ready") for client in clients)
