from django.apps import AppConfig

_LEAVING_GARBAGE = (
    "branch.deleted",
    "branch.overwritten",
    "branch.versions-expired",
    "branch-import.cancelled",
    "branch-import.failed",
)


class BranchesConfig(AppConfig):
    name = "falsework_control.branches"

    def ready(self) -> None:
        from falsework_control.branches.models import BranchVersion
        from falsework_control.images.collection import KEEPERS, Keeper

        roots = BranchVersion.objects.values_list("root", flat=True).distinct()
        KEEPERS.append(Keeper(roots.iterator, _LEAVING_GARBAGE))
