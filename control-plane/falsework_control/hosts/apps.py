from django.apps import AppConfig

_LEAVING_GARBAGE = ("instance.deleted", "instance.moving", "instance.reinstalling")


class HostsConfig(AppConfig):
    name = "falsework_control.hosts"

    def ready(self) -> None:
        from falsework_control.hosts import volumes
        from falsework_control.images.collection import KEEPERS, Keeper

        KEEPERS.append(Keeper(volumes.roots, _LEAVING_GARBAGE))
