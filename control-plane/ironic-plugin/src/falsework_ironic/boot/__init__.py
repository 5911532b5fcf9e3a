"""Ironic's boot interfaces, which still boot its agent, extended to boot the VMM."""

import abc
from pathlib import Path

from ironic.common import boot_devices, exception
from ironic.conductor import utils as conductor
from ironic.conductor.task_manager import TaskManager
from ironic.conf import CONF
from ironic.drivers.modules.redfish import utils as redfish

from falsework_ironic.job import Job, note

VMM_FILE = "falsework-vmm.efi"


class VmmBoot(abc.ABC):
    """What a boot interface needs to boot the VMM."""

    vmm_device: str

    @abc.abstractmethod
    def offer_vmm(self, task: TaskManager, job: Job) -> None:
        """Puts the VMM and its arguments where firmware will look. It is safe to repeat."""

    @abc.abstractmethod
    def withdraw_vmm(self, task: TaskManager) -> None:
        """Undoes `offer_vmm`, without disturbing a node that runs."""

    def has_lost_files(self, task: TaskManager, job: Job) -> bool:
        """Whether the boot folder lacks what `offer_vmm` put there."""
        return False

    def boot_vmm_always(self, task: TaskManager) -> None:
        """Makes every boot from now on start the VMM."""
        job = Job.of(task.node)
        self.offer_vmm(task, job)
        _override(task, self.vmm_device)
        note(task.node, job=job.id, key=job.key, boot="vmm")

    def boot_disk_always(self, task: TaskManager) -> None:
        """Makes every boot from now on start from the disk."""
        _override(task, boot_devices.DISK)
        self.withdraw_vmm(task)
        note(task.node, boot="disk")


def has_override(task: TaskManager, device: str) -> bool:
    found = task.driver.management.get_boot_device(task)
    # Redfish keeps the target of a disabled override; Ironic then gives no `persistent`.
    return bool(found["boot_device"] == device and found["persistent"] is not None)


def served(*parts: str) -> Path:
    """A path in the folder that falsework-boot serves."""
    return Path(CONF.deploy.http_root, *parts)


def _override(task: TaskManager, device: str) -> None:
    conductor.node_set_boot_device(task, device, persistent=True)
    if not has_override(task, device) and not _defers_settings(task):
        raise exception.IronicException(
            f"The BMC accepted the boot override '{device}', and then forgot it."
        )


def _defers_settings(task: TaskManager) -> bool:
    """Whether the BMC shows a change only after the next boot (DSP0266, "Settings resource")."""
    if "redfish_address" not in task.node.driver_info:
        return False
    return "@Redfish.Settings" in redfish.get_system(task.node).json
