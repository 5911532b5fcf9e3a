"""Chooses a node and a method for an instance, or says why there is none."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from django.db.models import Case, Count, Q, QuerySet, Value, When

from falsework_control.frame.capacity import NoCapacity, Remaining, take_turn
from falsework_control.frame.records import only_row
from falsework_control.instances.diskless import roots
from falsework_control.instances.models import DeployMethod, Flavor, Instance, SpreadPolicy
from falsework_control.instances.overlay import MAX_ENCRYPTED_FILL_BYTES, disk_bytes_needed
from falsework_control.networks import wiring
from falsework_control.nodes import allocation, hardware
from falsework_control.nodes.models import BootMethod, Node, Standby, Trust

# Firmware keeps some memory to itself, so a node sold with 64 GiB shows a little less.
MEMORY_TOLERANCE = 0.05
# The checks that SQL cannot make cost queries, so only this many nodes get them.
MAX_CANDIDATES = 200
# So that large nodes stay free for large flavors.
SMALLEST_FIRST = ("cpu_count", "memory_bytes", "root_disk_bytes", "name")


@dataclass(frozen=True)
class Filter:
    name: str
    description: str
    condition: Q


def place(instance: Instance, shortlist: Iterable[Node] = ()) -> bool:
    """Gives the instance a node (True), or the promise of one that will be ready soon (False).

    Raises NoCapacity. Call it in a transaction, with the instance's networks attached.
    """
    take_turn()
    misfits: Counter[str] = Counter()
    for node in chain(shortlist, _ready(instance, misfits)):
        if claimed := allocation.claim(node.id, instance.id):
            instance.update(node=claimed, awaited_node=None)
            return True
    # A node may have become available since the first look. The next placement claims it.
    for node in _candidates(instance, _free(), misfits):
        instance.update(awaited_node=node)
        return False
    steps = explain(instance)
    if misfits:
        reason = misfits.most_common(1)[0][0].rstrip(".")
        steps.append(Remaining("fit", f"whose disk and ports suit it ({reason})", 0))
    raise NoCapacity(steps)


def shortlist(batch: Sequence[Instance]) -> Iterator[Node]:
    """One search for instances that differ only in name. In a spread group each needs its own."""
    if len(batch) > 1 and not batch[0].spread_group:
        yield from _ready(batch[0], Counter())


def has_another_node(instance: Instance) -> bool:
    return next(_candidates(instance, _free(), Counter()), None) is not None


def explain(instance: Instance) -> list[Remaining]:
    """Counts the nodes that are left after each filter. The instance need not be saved."""
    enrolled = Filter("enrolled", "enrolled", Q(id__isnull=False))
    free = Filter("free", "free", Q(id__in=_free().values("id")) & ~promised(instance))
    rules = [enrolled, *_filters(instance), free]
    so_far, counters = Q(), {}
    for index, rule in enumerate(rules):
        so_far &= rule.condition
        counters[f"after_{index}"] = Count("id", filter=so_far)
    counts = Node.objects.aggregate(**counters)
    return [
        Remaining(rule.name, rule.description, counts[f"after_{index}"])
        for index, rule in enumerate(rules)
    ]


def choose_method(instance: Instance, node: Node) -> tuple[DeployMethod, str]:
    """The method, and the reason for it."""
    if (image := instance.image_version) is None:
        return DeployMethod.VIEW, "Its root is a view."
    if instance.encrypt:
        return DeployMethod.STREAM, "Only the VMM encrypts."
    if instance.requested_method:
        return DeployMethod(instance.requested_method), "It was asked for."
    if not image.streamable:
        return DeployMethod.DIRECT, f"The image cannot be streamed: {image.unstreamable_reason}"
    if node.vmm_unsupported:
        return DeployMethod.DIRECT, f"The VMM cannot run on this node: {node.vmm_unsupported}"
    return DeployMethod.STREAM, "Nothing known of the image or the node stands in the VMM's way."


def flavor_condition(flavor: Flavor) -> Q:
    """A node that was never inspected meets no minimum."""
    minimums = {
        "cpu_count__gte": flavor.cpu_count,
        "memory_bytes__gte": int(flavor.memory_bytes * (1 - MEMORY_TOLERANCE)),
        "root_disk_bytes__gte": flavor.disk_bytes,
        "tags__contains": flavor.node_tags,
    }
    return Q(**{lookup: least for lookup, least in minimums.items() if least})


def promised(besides: Instance | None = None) -> Q:
    """The nodes that instances are waiting for."""
    waiting = Instance.objects.filter(awaited_node__isnull=False)
    others = waiting.exclude(id=besides.id) if besides else waiting
    return Q(id__in=others.values("awaited_node"))


def _ready(instance: Instance, misfits: Counter[str]) -> Iterator[Node]:
    ready = Node.objects.schedulable()
    if not _would_stream(instance):
        ready = ready.filter(standby="")
    yield from _candidates(instance, ready, misfits)


def _free() -> QuerySet[Node]:
    return Node.objects.schedulable() | Node.objects.returning()


def _would_stream(instance: Instance) -> bool:
    image = instance.image_version
    return bool(image and image.streamable and instance.requested_method != DeployMethod.DIRECT)


def _filters(instance: Instance) -> Iterator[Filter]:
    if instance.requested_node_id:
        yield Filter("node", "of that name", Q(id=instance.requested_node_id))
    if flavor := instance.flavor:
        yield Filter("flavor", f"of flavor {flavor.name}", flavor_condition(flavor))
    if instance.zone:
        yield Filter("zone", f"in zone {instance.zone}", Q(zone=instance.zone))
    if tags := instance.node_tags:
        yield Filter("tags", f"tagged {', '.join(tags)}", Q(tags__contains=tags))
    if instance.image_version:
        needed = disk_bytes_needed(instance.image_version.size_bytes)
        large_enough = Q(root_disk_bytes=None) | Q(root_disk_bytes__gte=needed)
        yield Filter("disk", f"with a disk of at least {needed >> 20:,} MiB", large_enough)
    if instance.encrypt:
        small_enough = Q(root_disk_bytes=None) | Q(root_disk_bytes__lte=MAX_ENCRYPTED_FILL_BYTES)
        most = (
            f"with a disk of at most {MAX_ENCRYPTED_FILL_BYTES >> 40} TiB, to encrypt as it fills"
        )
        yield Filter("encrypted-disk", most, small_enough)
    if instance.mount_id:
        yield Filter("boot-method", "that boot by iPXE", Q(boot_method=BootMethod.IPXE))
    if instance.needed_method == DeployMethod.STREAM:
        yield Filter("method", "that the VMM supports", Q(vmm_unsupported=""))
    if instance.require_trust:
        yield Filter("trust", "that are trusted", Q(trust=Trust.TRUSTED))
    elif instance.encrypt:
        # One that was never inspected proves itself as it boots.
        has_tpm = (Q(inventory__tpm=True) | Q(inspected_at=None)) & ~Q(trust=Trust.UNTRUSTED)
        yield Filter("trust", "with a TPM that is not untrusted", has_tpm)
    if instance.spread_group and instance.spread_policy == SpreadPolicy.STRICT:
        yield Filter(
            "spread",
            f"in a {instance.spread_by} that group {instance.spread_group} does not use yet",
            ~Q(**{f"{instance.spread_by}__in": list(instance.group_places())}),
        )
    if instance.abandoned_node_ids:
        yield Filter("untried", "not tried yet", ~Q(id__in=instance.abandoned_node_ids))


def _candidates(instance: Instance, nodes: QuerySet[Node], misfits: Counter[str]) -> Iterator[Node]:
    """The nodes that suit the instance, best first. Counts the reasons for passing others over."""
    nodes = nodes.filter(~promised(instance), *(rule.condition for rule in _filters(instance)))
    ids = nodes.order_by(*_preferences(instance)).values_list("id", flat=True)[:MAX_CANDIDATES]
    for node_id in ids:
        if node := only_row(Node.objects.filter(id=node_id)):
            if reason := _misfit(instance, node):
                misfits[reason] += 1
            else:
                yield node


def _preferences(instance: Instance) -> Iterator[Case | str]:
    if instance.spread_group and (crowding := instance.group_places()):
        whens = (When(Q(**{instance.spread_by: place}), Value(n)) for place, n in crowding.items())
        yield Case(*whens, default=Value(0))
    if instance.awaited_node_id:
        yield _first(Q(id=instance.awaited_node_id))
    if streams := _would_stream(instance):
        own = Q(standby_pool=instance.flavor_id) if instance.flavor_id else ~Q(standby="")
        yield from (_first(own & Q(standby=Standby.READY)), _first(own))
    # Another flavor's pool is the last resort.
    yield _first(Q(standby=""))
    # Nodes that the VMM supports go to the instances that can use it.
    yield _first(Q(vmm_unsupported="") if streams else ~Q(vmm_unsupported=""))
    yield from SMALLEST_FIRST


def _first(condition: Q) -> Case:
    return Case(When(condition, Value(0)), default=Value(1))


def _misfit(instance: Instance, node: Node) -> str | None:
    if instance.image_version is None:
        return roots.unfit_reason(instance, node)
    if node.inventory:
        try:
            disk = hardware.root_disk(node)
        except hardware.RootDiskError:
            return "no root disk can be chosen"
        if disk.sector_size != instance.image_version.sector_size:
            return f"the image needs {instance.image_version.sector_size}-byte sectors"
        filled = disk.size_bytes if instance.encrypt else 0
        if disk.size_bytes < disk_bytes_needed(instance.image_version.size_bytes, filled):
            return "the disk has no room for the state of an encrypted fill"
    method, _ = choose_method(instance, node)
    return wiring.unfit_reason(node, instance.id, uses_vmm=method == DeployMethod.STREAM)
