"""Chooses a host, or says why there is none. Callers hold the scheduler's turn."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from uuid import UUID

from falsework_control.frame.capacity import NoCapacity, Remaining
from falsework_control.hosts.models import Host, HostState, Interface, InterfaceKind, Machine

RESERVED_MEMORY_BYTES = 1 << 30
"""For the host's own OS, its page cache, and what each QEMU needs beyond its guest's memory."""
RESERVED_DISK_BYTES = 1 << 30
DISK_RATIO = 2
"""Disks are sparse, so a host takes this many times its own size in them."""


@dataclass
class Load:
    """What a host has given away, or a machine would take. Guarantees are in bytes a second."""

    machines: int = 0
    cpu_count: int = 0
    memory_bytes: int = 0
    disk_bytes: int = 0
    disk_guarantee: int = 0
    network_guarantee: int = 0


@dataclass(frozen=True)
class Rule:
    name: str
    description: str
    holds: Callable[[Host], bool]


@dataclass(frozen=True)
class Wish:
    load: Load
    rules: Collection[Rule] = ()
    crowding: Callable[[Host], int] = field(default=lambda host: 0)
    without: UUID | None = None
    """A machine whose present load does not count, since this is what it would be instead."""
    needs_ready: bool = True


def loads(without: UUID | None = None) -> Mapping[UUID, Load]:
    """By host. A machine that is moving counts on both."""
    found = {host_id: Load() for host_id in Host.objects.values_list("id", flat=True)}
    promised: Counter[tuple[UUID, str]] = Counter()
    guaranteed = Interface.objects.filter(guarantee__gt=0)
    for machine_id, kind, rate in guaranteed.values_list("machine", "kind", "guarantee"):
        promised[machine_id, kind] += rate
    columns = ("id", "cpu_count", "memory_bytes", "volume__size_bytes")
    places = ("host", "next_host", "volume__host", "next_disk_host")
    rows = Machine.objects.exclude(id__in=[without] if without else [])
    for machine_id, cpus, memory, disk, *hosts in rows.values_list(*columns, *places):
        for load in _each(found, hosts[:2]):
            load.machines += 1
            load.cpu_count += cpus
            load.memory_bytes += memory
            load.network_guarantee += promised[machine_id, InterfaceKind.NETWORK]
        for load in _each(found, hosts[2:]):
            load.disk_bytes += disk or 0
            load.disk_guarantee += promised[machine_id, InterfaceKind.DISK]
    return found


def _each(found: dict[UUID, Load], host_ids: Iterable[UUID | None]) -> Iterator[Load]:
    return (found.setdefault(host_id, Load()) for host_id in set(host_ids) if host_id)


def load_of(machine: Machine, *, compute: bool = True, disk: bool = True) -> Load:
    rates: Counter[str] = Counter()
    for interface in machine.interfaces.all():
        rates[interface.kind] += interface.guarantee
    load = Load()
    if compute:
        load.machines, load.network_guarantee = 1, rates[InterfaceKind.NETWORK]
        load.cpu_count, load.memory_bytes = machine.cpu_count, machine.memory_bytes
    if disk and machine.volume:
        load.disk_bytes, load.disk_guarantee = machine.volume.size_bytes, rates[InterfaceKind.DISK]
    return load


def only(host: Host, name: str = "host", description: str = "of that name") -> Rule:
    return Rule(name, description, lambda other: other.id == host.id)


def choose(wish: Wish) -> Host:
    """The least crowded, and then the one with the most memory to spare."""
    given = loads(wish.without)
    hosts, steps = _sift(wish, given)
    if not hosts:
        raise NoCapacity(steps, "No host can take it.", "Hosts")
    return min(hosts, key=lambda it: (wish.crowding(it), -spare_memory(it, given[it.id]), it.name))


def explain(wish: Wish) -> list[Remaining]:
    return _sift(wish, loads(wish.without))[1]


def spare_memory(host: Host, given: Load) -> int:
    return host.memory_bytes - RESERVED_MEMORY_BYTES - given.memory_bytes


def _sift(wish: Wish, given: Mapping[UUID, Load]) -> tuple[list[Host], list[Remaining]]:
    hosts = list(Host.objects.filter(id__in=given))
    steps = [Remaining("joined", "known", len(hosts))]
    ready = Rule("ready", "ready", lambda host: host.state == HostState.READY)
    for rule in (*wish.rules, *[ready] * wish.needs_ready, *_room(wish.load, given)):
        hosts = list(filter(rule.holds, hosts))
        steps.append(Remaining(rule.name, rule.description, len(hosts)))
    return hosts, steps


def _room(load: Load, given: Mapping[UUID, Load]) -> Iterator[Rule]:
    def has_cpus(host: Host) -> bool:
        spare = host.cpu_count * host.cpu_ratio - given[host.id].cpu_count
        return load.cpu_count <= min(host.cpu_count * load.machines, spare)

    def has_memory(host: Host) -> bool:
        return load.memory_bytes <= spare_memory(host, given[host.id])

    def has_disk(host: Host) -> bool:
        spare = host.disk_bytes * DISK_RATIO - given[host.id].disk_bytes
        return load.disk_bytes <= spare and host.free_disk_bytes >= RESERVED_DISK_BYTES

    def can_guarantee(host: Host) -> bool:
        disk, network = (spare_rate(host, given[host.id], kind) for kind in InterfaceKind)
        return load.disk_guarantee <= disk and load.network_guarantee <= network

    if load.machines:
        yield Rule("cpus", f"with CPUs to spare ({load.cpu_count})", has_cpus)
        yield Rule("memory", f"with {load.memory_bytes >> 20:,} MiB of memory to spare", has_memory)
    if load.disk_bytes:
        yield Rule("disk", f"with room for a disk of {load.disk_bytes >> 20:,} MiB", has_disk)
    if load.disk_guarantee or load.network_guarantee:
        yield Rule("qos", "that can keep its guarantees", can_guarantee)


def spare_rate(host: Host, given: Load, kind: str) -> int:
    """What it could still guarantee. Nothing, unless an operator has said what it can do."""
    capacity, promised = host.network_bytes_per_second, given.network_guarantee
    if kind == InterfaceKind.DISK:
        capacity, promised = host.disk_bytes_per_second, given.disk_guarantee
    return (capacity or 0) - promised
