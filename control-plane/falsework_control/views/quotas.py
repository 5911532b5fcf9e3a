"""What a project's views and mounts count for."""

from django.db.models import Sum

from falsework_control.accounts.models import Project
from falsework_control.accounts.quotas import Quota
from falsework_control.views.models import Mount, Scratch, View


def _non_persistent_bytes(project: Project) -> int:
    scratches = Scratch.objects.filter(mount__project=project)
    return int(scratches.aggregate(n=Sum("size_bytes", default=0))["n"])


VIEWS = Quota(
    "views", used=lambda project: View.objects.filter(project=project).count(), default=10_000
)
MOUNTS = Quota(
    "mounts", used=lambda project: Mount.objects.filter(project=project).count(), default=500
)
NON_PERSISTENT_BYTES = Quota("non_persistent_bytes", used=_non_persistent_bytes)
