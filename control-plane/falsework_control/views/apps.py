from django.apps import AppConfig
from django.db.models.signals import pre_delete

_LEAVING_GARBAGE = ("mount.deleted", "mount.overwritten", "view.updated", "file-host.deleted")


class ViewsConfig(AppConfig):
    name = "falsework_control.views"

    def ready(self) -> None:
        from falsework_control.accounts.signals import revoking
        from falsework_control.branches.models import Branch
        from falsework_control.images.collection import KEEPERS, Keeper
        from falsework_control.views import holdings, mounts

        KEEPERS.append(Keeper(holdings.roots, _LEAVING_GARBAGE))
        pre_delete.connect(holdings.keep_remains, sender=Branch)
        revoking.connect(mounts.end_with)
