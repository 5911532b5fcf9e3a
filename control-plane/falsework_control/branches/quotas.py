"""What a project's branches count for."""

from django.db.models import QuerySet, Sum

from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.branches.models import Branch, BranchImport, BranchVersion
from falsework_control.branches.states import UNFINISHED


def charged_bytes(branches: QuerySet[Branch]) -> int:
    versions = BranchVersion.objects.filter(branch_id__in=branches.values("id"))
    return int(versions.aggregate(n=Sum("charged_bytes", default=0))["n"])


def _unfinished(project: Project) -> QuerySet[BranchImport]:
    return BranchImport.objects.filter(branch__project=project, state__in=UNFINISHED)


def _bytes_held(project: Project) -> int:
    arriving = _unfinished(project).aggregate(n=Sum("received_bytes", default=0))
    return charged_bytes(Branch.objects.filter(project=project)) + int(arriving["n"])


BRANCHES = Quota(
    "branches", used=lambda project: Branch.objects.filter(project=project).count(), default=10_000
)
BRANCH_BYTES = Quota("branch_bytes", used=_bytes_held)
IMPORTS = Quota("branch_imports", used=lambda project: _unfinished(project).count(), default=20)
