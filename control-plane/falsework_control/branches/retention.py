"""Which versions go. A head never does, nor the base of a merge that two branches could make."""

from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import ProtectedError, Q, QuerySet
from django.utils import timezone

from falsework_control.branches.ancestry import Place, junctions
from falsework_control.branches.models import Branch, BranchVersion, Family, Link, lock_family
from falsework_control.events.timeline import record


def expire(branch: Branch) -> None:
    """Applies the branch's rule. The caller has its family locked."""
    if branch.keep_versions is None and branch.keep_days is None:
        return
    versions = BranchVersion.objects.filter(branch_id=branch.id)
    due = versions.filter(number__lte=branch.head.number - (branch.keep_versions or 1))
    if branch.keep_days is not None:
        due = due.filter(replaced_at__lt=timezone.now() - timedelta(days=branch.keep_days))
    numbers = set(due.values_list("number", flat=True))
    if numbers:
        bases = _bases(branch.family_id)
        numbers -= {base.number for base in bases if base.branch_id == branch.id}
    if numbers:
        _pass_on_charges(versions, numbers)
        versions.filter(number__in=numbers).delete()
        record(branch, "versions-expired", "Old versions expired.", count=len(numbers))


def _pass_on_charges(versions: QuerySet[BranchVersion], going: set[int]) -> None:
    """What a version brought may live on in the next, though in no more than that one's size."""
    owed = 0
    rows = versions.filter(number__range=(min(going), max(going) + 1)).order_by("number")
    for number, charged, size in rows.values_list("number", "charged_bytes", "size_bytes"):
        if number in going:
            owed += charged
        elif owed:
            versions.filter(number=number).update(charged_bytes=min(charged + owed, size))
            owed = 0


def orphans() -> QuerySet[BranchVersion]:
    """The versions of deleted branches. Nobody can read them."""
    return BranchVersion.objects.exclude(branch_id__in=Branch.objects.values("id"))


@transaction.atomic
def drop_orphans(family_id: UUID) -> None:
    lock_family(family_id)
    if not Branch.objects.filter(family=family_id).exists():
        orphans().filter(family=family_id).delete()
        # A file host may yet bring files of this family, to which its version ACLs apply.
        with suppress(ProtectedError):
            Family.objects.filter(id=family_id).delete()
        return
    bases = [Q(**base._asdict()) for base in _bases(family_id)]
    orphans().filter(family=family_id).exclude(Q(*bases, _connector=Q.OR)).delete()


def _bases(family_id: UUID) -> set[Place]:
    heads = Branch.objects.filter(family=family_id).values_list("id", "head__number")
    return junctions(Link.within(family_id), [[Place(*head)] for head in heads])
