"""Runs imports, applies retention rules, and meters what branches hold."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from falsework_control.accounts import usage
from falsework_control.accounts.models import UsageRecord
from falsework_control.branches import imports, quotas, retention
from falsework_control.branches.models import Branch, BranchImport, lock_family
from falsework_control.branches.states import UNFINISHED, BranchImportState
from falsework_control.frame.locks import try_turn
from falsework_control.frame.problems import Problem, Unavailable
from falsework_control.frame.reconcilers import nudge, periodic, reconciler
from falsework_control.images import store

HISTORY = timedelta(days=7)
IMPORTS_AT_ONCE = 3
IMPORTS_PER_PROJECT = 2
"""An import holds a thread that deployments need too."""


def _unmetered() -> QuerySet[Branch]:
    running = UsageRecord.objects.filter(resource_type=Branch.noun(), ended_at=None)
    return Branch.objects.exclude(id__in=running.values("resource_id"))


@reconciler(Branch, pending=_unmetered)
@transaction.atomic
def tidy(branch: Branch) -> None:
    lock_family(branch.family_id)
    row = Branch.objects.filter(id=branch.id)
    if fresh := row.select_related("project", "head").first():
        retention.expire(fresh)
        usage.start(fresh, item="branch-gib", quantity=quotas.charged_bytes(row) / 2**30)


@periodic(seconds=3600)
def review_versions() -> None:
    """Versions grow old, and bases cease to be needed, while nothing happens to their branch."""
    for branch in Branch.objects.exclude(keep_versions=None, keep_days=None).only("id"):
        nudge(branch, after=1)
    for family_id in retention.orphans().values_list("family", flat=True).distinct():
        retention.drop_orphans(family_id)


@reconciler(
    BranchImport,
    pending=lambda: BranchImport.objects.filter(Q(state__in=UNFINISHED) | Q(in_store=True)),
)
def step(job: BranchImport) -> float | None:
    if job.state not in UNFINISHED:
        if job.in_store:
            store.drop(job.id)
            BranchImport.objects.filter(id=job.id).update(in_store=False)
        return None
    seconds_left = (job.expires_at - timezone.now()).total_seconds()
    if seconds_left <= 0:
        imports.fail(job, "expired", f"It was still {job.state} after 24 hours.")
        return None
    return seconds_left if job.state == BranchImportState.UPLOADING else _import(job)


def _import(job: BranchImport) -> float | None:
    limits = {f"unpack {job.project_id}": IMPORTS_PER_PROJECT, "unpack": IMPORTS_AT_ONCE}
    with try_turn(limits) as is_its_turn:
        if not is_its_turn:
            return 1
        try:
            imports.run(job)
        except Unavailable:
            raise
        except Problem as problem:
            imports.fail(job, problem.code, problem.detail)
    return None


@periodic(seconds=3600)
def forget_old_imports() -> None:
    BranchImport.objects.filter(in_store=False, updated_at__lt=timezone.now() - HISTORY).delete()
