"""What goes onto an instance's disk besides its image."""

import json
from functools import lru_cache, partial
from typing import Any
from uuid import UUID

from falsework_control.images import store
from falsework_control.images.models import ImageVersion
from falsework_control.instances import overlay, profiles, readiness
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Deployment, Instance
from falsework_control.networks import wiring
from falsework_control.nodes import allocation, hardware
from falsework_control.nodes.documents import Disk, Inventory
from falsework_control.nodes.models import Node

STORED_ORDERS_VERSION = 1


class UnfitError(Exception):
    """The instance cannot be put on this node."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


def check_image(version: ImageVersion) -> None:
    """Raises the FitError that the image would meet on any disk."""
    _check_table(version.root, version.size_bytes, version.sector_size)


@lru_cache(maxsize=256)
def _check_table(root: str, size_bytes: int, sector_size: int) -> None:
    image = overlay.Image(size_bytes, sector_size, partial(store.read, root))
    disk = overlay.Disk(overlay.disk_bytes_needed(size_bytes), sector_size)
    nobody = UUID(int=1)
    overlay.build_overlay(image, disk, overlay.ConfigDrive(nobody, ""), nobody)


def fit(instance: Instance, deployment: Deployment, node: Node) -> str:
    """The lasting part of a deployment's orders, for the disk that the inventory names."""
    disk = root_disk(node)
    version = deployment.image_version
    assert version
    try:
        fitted = overlay.build_overlay(
            overlay.Image(
                version.size_bytes, version.sector_size, partial(store.read, version.root)
            ),
            overlay.Disk(disk.size_bytes, disk.sector_size),
            config_drive(instance, deployment, node),
            deployment.id,
            encrypted=deployment.key_id is not None,
        )
    except overlay.FitError as error:
        raise UnfitError(Failure(error.code, str(error))) from error
    orders = {
        "deployment": deployment.id.hex,
        "disk": identity(disk),
        "zeroed": allocation.take_zeroed(node),
        # Only this instance has had the node since its last erase.
        "reuse": instance.has_run and deployment.key_id is None,
        "profile": profiles.of(instance),
        "root": version.root,
        "image_bytes": version.size_bytes,
        **fitted.to_orders(),
    }
    return json.dumps({"version": STORED_ORDERS_VERSION, "orders": orders})


def identity(disk: Disk) -> dict[str, Any]:
    """The disk as orders name it."""
    return disk.model_dump(include={"serial", "path", "size_bytes", "sector_size"})


def others(node: Node, found: Inventory, own: dict[str, Any]) -> list[dict[str, Any]]:
    """Every disk but the OS's, and each controller that may hide some from firmware."""
    # As the VMM finds its disk: the path counts only where the serial number does not decide.
    alike = [disk for disk in found.disks if disk.serial == own["serial"]]
    if len(alike) > 1 or not own["serial"]:
        alike = [disk for disk in alike if disk.path == own["path"]]
    rest = [disk for disk in found.disks if disk not in alike]
    return [
        *(
            disk.model_dump(include={"serial", "model", "size_bytes"})
            for disk in rest + hardware.hidden_from_firmware(node, found)
        ),
        *(
            {"serial": "", "model": name, "size_bytes": None}
            for name in found.unreadable_controllers
        ),
    ]


def stored_orders(deployment: Deployment) -> dict[str, Any]:
    return dict(json.loads(deployment.orders)["orders"])


def config_drive(instance: Instance, deployment: Deployment, node: Node) -> overlay.ConfigDrive:
    try:
        network_data = wiring.network_data(node, instance.id, uses_vmm=deployment.streams)
    except wiring.WiringError as error:
        raise UnfitError(Failure("wrong-ports", str(error))) from error
    return seed(instance, deployment, network_data, node.zone)


def seed(
    instance: Instance, deployment: Deployment, network_data: dict[str, Any], zone: str
) -> overlay.ConfigDrive:
    return overlay.ConfigDrive(
        instance_id=instance.id,
        hostname=instance.hostname,
        ssh_keys=instance.ssh_keys,
        user_data=instance.user_data,
        network_data=network_data,
        project_id=instance.project_id,
        zone=zone,
        meta={"falsework_ready_url": readiness.url(deployment)},
    )


def root_disk(node: Node) -> Disk:
    try:
        return hardware.root_disk(node)
    except hardware.RootDiskError as error:
        message = "The node has no disk to put the image on."
        raise UnfitError(Failure("no-root-disk", message, str(error))) from error
