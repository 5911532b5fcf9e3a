from falsework_control.frame.reconcilers import periodic, reconciler
from falsework_control.hosts import qos, volumes
from falsework_control.hosts.models import Volume


@reconciler(Volume, pending=lambda: Volume.objects.exclude(offered_root=""))
def step(volume: Volume) -> None:
    if volume.offered_root:
        volumes.land(volume)


periodic(seconds=600)(qos.forget_old_samples)
