"""Gives a VM its host, and its machine there. The caller holds the scheduler's turn."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from falsework_control.hosts import cards, placement, volumes
from falsework_control.hosts.models import Host, InterfaceKind, Machine
from falsework_control.hosts.placement import Load, Rule, Wish
from falsework_control.instances.models import Flavor, Instance, SpreadPolicy
from falsework_control.services.models import Service

LEAST = Load(1, cpu_count=1, memory_bytes=128 << 20)
USUAL = Load(1, cpu_count=1, memory_bytes=1 << 30, disk_bytes=10 << 30)
"""For what a flavor leaves at 0."""


@dataclass(frozen=True)
class Whereabouts:
    """What a request says of a new VM's place, beyond what it could say of a server's."""

    host: Host | None = None
    disk_host: Host | None = None
    services: Sequence[Service] = ()


def size(flavor: Flavor | None, least_disk_bytes: int) -> Load:
    flavor = flavor or Flavor()
    memory = max(flavor.memory_bytes or USUAL.memory_bytes, LEAST.memory_bytes)
    disk = max(flavor.disk_bytes or USUAL.disk_bytes, least_disk_bytes)
    memory, disk = (each + -each % volumes.GRAIN_BYTES for each in (memory, disk))
    return Load(1, flavor.cpu_count or USUAL.cpu_count, memory, disk)


def place(instance: Instance, where: Whereabouts, root: str, least_disk_bytes: int) -> None:
    """Raises NoCapacity. The machine is left off."""
    load = size(instance.flavor, least_disk_bytes)
    disk_bytes = load.disk_bytes
    rules = [placement.only(where.host)] if where.host else []
    rules += [beside(service) for service in where.services]
    if where.disk_host:
        placement.choose(Wish(Load(disk_bytes=disk_bytes), [placement.only(where.disk_host)]))
        load.disk_bytes = 0
    host = placement.choose(wish(instance, load, rules))
    machine = Machine.objects.create(
        id=instance.id,
        project=instance.project,
        host=host,
        cpu_count=load.cpu_count,
        memory_bytes=load.memory_bytes,
    )
    volumes.replace(machine, where.disk_host or host, root, disk_bytes)
    machine.interfaces.create(project=instance.project, name="disk", kind=InterfaceKind.DISK)
    cards.add(machine)
    instance.update(machine=machine)


def beside(service: Service) -> Rule:
    return placement.only(service.machine.host, "service", f"with service {service}")


def wish(instance: Instance, load: Load, rules: Sequence[Rule] = ()) -> Wish:
    """With all that the instance asks of its host. The instance need not be saved."""
    crowding = _group_places(instance)
    return Wish(
        load,
        [*rules, *_rules(instance, crowding)],
        lambda host: crowding[getattr(host, instance.spread_by)],
        without=instance.id,
    )


def _rules(instance: Instance, crowding: Counter[str]) -> Iterator[Rule]:
    if instance.zone:
        yield Rule("zone", f"in zone {instance.zone}", lambda host: host.zone == instance.zone)
    if tags := sorted({*instance.node_tags, *(instance.flavor or Flavor()).node_tags}):
        yield Rule("tags", f"tagged {', '.join(tags)}", lambda host: set(tags) <= set(host.tags))
    if instance.spread_group and instance.spread_policy == SpreadPolicy.STRICT:
        yield Rule(
            "spread",
            f"in a {instance.spread_by} that group {instance.spread_group} does not use yet",
            lambda host: getattr(host, instance.spread_by) not in crowding,
        )


def _group_places(instance: Instance) -> Counter[str]:
    return instance.group_places() if instance.spread_group else Counter()
