from django.apps import AppConfig


class InstancesConfig(AppConfig):
    name = "falsework_control.instances"

    def ready(self) -> None:
        from falsework_control.images.collection import KEEPERS, Keeper
        from falsework_control.instances.streams import Streams
        from falsework_control.instances.vms import snapshots
        from falsework_control.nodes import exports

        exports.handle_streams(Streams())
        KEEPERS.append(Keeper(snapshots.roots, ("snapshot.deleted", "instance.rolling-back")))
