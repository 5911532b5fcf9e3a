"""Services and their clients, as tests and benchmarks use them."""

from falsework.client import Json
from falsework_lab.lab import Lab
from falsework_lab.vm import Vm
from falsework_lab.waiting import wait_for


def serving(lab: Lab, name: str, restarts: int = 0) -> Json:
    """A service, once it serves after at least so many restarts."""

    def ready() -> Json | None:
        service: Json = lab.api.get("services", name)
        return (
            service if service["state"] == "healthy" and service["restarts"] >= restarts else None
        )

    return wait_for(f"{name} to serve", ready, timeout=600)


def install_client(vm: Vm) -> str:
    """As the manual says, in a `tiny` guest. Returns the client's status."""
    return vm.sh("modprobe vfat; mount -r LABEL=falsework /mnt; sh /mnt/install; umount /mnt")
