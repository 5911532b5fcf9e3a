"""Boots the VMM from an iPXE script, which falsework-boot serves only to the node that it names."""

from pathlib import Path

from ironic.common import boot_devices, pxe_utils
from ironic.conductor.task_manager import TaskManager
from ironic.conf import CONF
from ironic.drivers.modules.ipxe import iPXEBoot

from falsework_ironic.boot import VMM_FILE, VmmBoot, served
from falsework_ironic.job import Job

# A node that needs the VMM has nothing else to boot, so it never gives up.
_SCRIPT = """\
#!ipxe
iseq ${{platform}} efi || goto bios
:again
chain {url} {arguments} ||
sleep 3
goto again
:bios
echo The Falsework VMM needs UEFI, and this node booted by BIOS.
exit 1
"""
_VIEW_SCRIPT = """\
#!ipxe
:again
chain --autofree {url}/views/${{netX/mac:hexhyp}}/script ||
imgfree kernel initrd ||
sleep 10
goto again
"""


class IpxeBoot(VmmBoot, iPXEBoot):
    vmm_device = boot_devices.PXE

    def offer_vmm(self, task: TaskManager, job: Job) -> None:
        url = f"{CONF.deploy.http_url}/vmm/{VMM_FILE}"
        text = _SCRIPT.format(url=url, arguments=job.arguments())
        if job.view:
            text = _VIEW_SCRIPT.format(url=CONF.deploy.http_url)
        for script in _scripts(task):
            script.parent.mkdir(exist_ok=True)
            partial = script.with_suffix(".partial")
            partial.write_text(text)
            partial.replace(script)

    def has_lost_files(self, task: TaskManager, job: Job) -> bool:
        return not all(script.exists() for script in _scripts(task))

    def withdraw_vmm(self, task: TaskManager) -> None:
        for script in _scripts(task):
            script.unlink(missing_ok=True)


def _scripts(task: TaskManager) -> list[Path]:
    """Where Ironic also puts its agent's script, so that a node has only one at a time."""
    return [
        served(pxe_utils.PXE_CFG_DIR_NAME, port.address.replace(":", "-")) for port in task.ports
    ]
