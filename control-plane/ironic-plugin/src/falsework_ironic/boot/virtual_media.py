"""Boots the VMM from a virtual CD. Its arguments never cross the provisioning network."""

import hashlib
import shutil

import sushy
from ironic.common import boot_devices, exception
from ironic.conductor.task_manager import TaskManager
from ironic.conf import CONF
from ironic.drivers.modules.redfish import boot as redfish_boot
from ironic.drivers.modules.redfish import utils as redfish

from falsework_ironic.boot import VMM_FILE, VmmBoot, medium, served
from falsework_ironic.job import Job


class VirtualMediaBoot(VmmBoot, redfish_boot.RedfishVirtualMediaBoot):
    vmm_device = boot_devices.CDROM

    def offer_vmm(self, task: TaskManager, job: Job) -> None:
        if not (vmm := served(VMM_FILE)).exists():
            raise exception.IronicException("falsework-boot has not published the VMM.")
        path = _medium(task, job)
        if not served(*path).exists():
            # The drive may hold a CD with earlier arguments, and then takes no other.
            self.withdraw_vmm(task)
            served(*path).parent.mkdir(parents=True, exist_ok=True)
            medium.build(vmm, job.arguments(), served(*path))
        url = "/".join((CONF.deploy.external_http_url or CONF.deploy.http_url, *path))
        managers = redfish.get_system(task.node).managers
        redfish_boot._insert_vmedia(task, managers, url, sushy.VIRTUAL_MEDIA_CD)

    def has_lost_files(self, task: TaskManager, job: Job) -> bool:
        return not served(*_medium(task, job)).exists()

    def withdraw_vmm(self, task: TaskManager) -> None:
        redfish_boot.eject_vmedia(task, sushy.VIRTUAL_MEDIA_CD)
        shutil.rmtree(served("media", task.node.uuid), ignore_errors=True)


def _medium(task: TaskManager, job: Job) -> tuple[str, ...]:
    """A BMC brings no credentials, so only one who knows the token can work out the URL."""
    name = hashlib.sha256(f"medium {job.arguments()}".encode()).hexdigest()
    return "media", task.node.uuid, f"{name}.iso"
