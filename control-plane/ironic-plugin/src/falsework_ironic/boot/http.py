"""Boots the VMM by UEFI HTTP boot. The URL holds the arguments, and travels through the BMC."""

from ironic.common import boot_devices
from ironic.conductor.task_manager import TaskManager
from ironic.conf import CONF
from ironic.drivers.modules.redfish.boot import RedfishHttpsBoot

from falsework_ironic.boot import VMM_FILE, VmmBoot
from falsework_ironic.job import Job

_NEXT_URL = "redfish_uefi_http_url"


class HttpBoot(VmmBoot, RedfishHttpsBoot):
    vmm_device = boot_devices.UEFIHTTP

    def offer_vmm(self, task: TaskManager, job: Job) -> None:
        # Ironic sends this as HttpBootUri with the next override, and removes it before it saves.
        url = f"{CONF.deploy.http_url}/vmm/{job.arguments('/')}/{VMM_FILE}"
        task.node.set_driver_internal_info(_NEXT_URL, url)

    def withdraw_vmm(self, task: TaskManager) -> None:
        task.node.del_driver_internal_info(_NEXT_URL)
