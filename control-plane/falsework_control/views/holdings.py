"""Remembers which roots each host may build on, so that collection leaves them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from uuid import UUID

from falsework_control.branches import retention
from falsework_control.branches.models import Branch, BranchVersion
from falsework_control.views.documents import Report, TreeOrder
from falsework_control.views.models import FileHost, Holding, Mount, Scratch
from falsework_control.views.orders import Orders


def roots() -> Iterator[str]:
    for held in Holding.objects.iterator():
        yield from filter(None, (held.base, held.landed, *held.told, *held.told_before))
    yield from Scratch.objects.exclude(root="").values_list("root", flat=True)
    yield from Mount.objects.values_list("empty_root", flat=True)


def is_kept(holding: Holding | None, root: str) -> bool:
    """A host that was forgotten, or that outlived a restore, may build on what is gone."""
    if holding and root in (holding.base, holding.landed, *holding.told, *holding.told_before):
        return True
    return BranchVersion.objects.filter(root=root).exists()


def is_dropped(tree_id: UUID) -> bool:
    """A branch's id is random, and a transient tree's is derived from its attachment."""
    return tree_id.version == 5 and not Scratch.objects.filter(id=tree_id).exists()


def keep_remains(instance: Branch, **_: object) -> None:
    """A branch is being deleted. Work that comes for it later is kept as it would have been."""
    Holding.objects.filter(branch=instance).update(
        project=instance.project_id,
        family=instance.family_id,
        remains={
            "name": instance.name,
            "kind": instance.kind,
            "acl": instance.acl,
            "owner_id": instance.owner_id and str(instance.owner_id),
        },
    )


def update(
    host: FileHost,
    held: Mapping[UUID, Holding],
    report: Report,
    orders: Orders,
    waiting: Collection[UUID],
) -> None:
    """Writes only the rows that change."""
    reported = {tree.id: tree for tree in report.trees}
    current = reported.keys() | orders.trees.keys()
    for tree_id in current:
        holding = held.get(tree_id) or Holding.objects.create(
            host=host, tree_id=tree_id, branch=Branch.objects.filter(id=tree_id).first()
        )
        values: dict[str, object] = {"writable": holding.writable or tree_id in orders.writable}
        if tree := reported.get(tree_id):
            values["behind"] = tree.behind or tree_id in waiting
            if is_kept(holding, tree.base):
                values["base"] = tree.base
            if tree.root and tree_id not in waiting and not is_dropped(tree_id):
                values["landed"] = tree.root
        if order := orders.trees.get(tree_id):
            values |= _told(holding, order, tree.base if tree else None)
        if changed := {key: new for key, new in values.items() if new != getattr(holding, key)}:
            Holding.objects.filter(id=holding.id).update(**changed)
    release([holding for tree_id, holding in held.items() if tree_id not in current])


def _told(holding: Holding, order: TreeOrder, base: str | None) -> dict[str, list[str]]:
    """This answer may be lost, so the one before stays until the host builds on this one."""
    told = sorted({order.root, order.origin})
    if told != holding.told:
        return {"told": told, "told_before": holding.told}
    return {"told_before": []} if told == [base] else {}


def release(holdings: Sequence[Holding]) -> None:
    if not holdings:
        return
    rows = Holding.objects.filter(id__in=[holding.id for holding in holdings])
    families = set(rows.exclude(family=None).values_list("family", flat=True))
    rows.delete()
    for family_id in sorted(families):
        retention.drop_orphans(family_id)
