"""The deploy interface: start the VMM, and wait until the control plane has heard from it."""

from typing import Any

from ironic.common import boot_modes, exception, states
from ironic.conductor import task_manager
from ironic.conductor import utils as conductor
from ironic.conductor.task_manager import TaskManager
from ironic.drivers import base
from ironic.drivers.modules import agent_base

from falsework_ironic.job import Job, note, redact


class VmmDeploy(agent_base.AgentBaseMixin, agent_base.HeartbeatMixin, base.DeployInterface):
    """Deploys by booting the VMM. The mixins leave cleaning and rescue to Ironic's agent."""

    def get_properties(self) -> dict[str, str]:
        return {}

    def validate(self, task: TaskManager) -> None:
        # Rescue validates this interface too, on a node that it does not deploy.
        if task.node.provision_state in (states.AVAILABLE, states.DEPLOYFAIL):
            Job.of(task.node)

    def prepare(self, task: TaskManager) -> None:
        """Does nothing: Ironic also calls this when it takes over a node that runs."""

    @base.deploy_step(priority=100)
    @task_manager.require_exclusive_lock
    def deploy(self, task: TaskManager) -> str | None:
        job = Job.of(task.node)
        # Ironic gives an agent's token to the first who asks, unless one exists already.
        conductor.add_secret_token(task.node, pregenerated=True)
        try:
            if not job.running:
                if job.has_os and task.node.boot_mode == boot_modes.LEGACY_BIOS:
                    raise exception.IronicException("The OS boots by BIOS, and the VMM needs UEFI.")
                conductor.node_power_action(task, states.POWER_OFF)
                _leave_bios_mode(task)
            task.driver.boot.boot_vmm_always(task)
            if job.running:
                return None
            conductor.node_power_action(task, states.POWER_ON)
        except exception.IronicException as error:
            raise exception.InstanceDeployFailure(redact(str(error))) from None
        return str(states.DEPLOYWAIT)

    def prepare_cleaning(self, task: TaskManager) -> Any:
        # Only an agent that UEFI has started can remove stale boot entries.
        if task.node.boot_mode == boot_modes.LEGACY_BIOS:
            # An inspection leaves the mode that it found here, and Ironic would restore it.
            task.node.del_driver_internal_info("deploy_boot_mode")
            task.node.save()
        _leave_bios_mode(task)
        return super().prepare_cleaning(task)

    def heartbeat(self, task: TaskManager, *args: Any, **details: Any) -> None:
        # No agent takes part in this deployment, so no heartbeat may end it.
        if task.node.provision_state != states.DEPLOYWAIT:
            super().heartbeat(task, *args, **details)

    def clean_up(self, task: TaskManager) -> None:
        # Ironic cleans up after a failed step too. The VMM may be running by then, under a guest
        # that can reboot, so its boot files stay until the node is torn down.
        if task.node.provision_state == states.DELETING:
            conductor.node_power_action(task, states.POWER_OFF)
            task.driver.boot.withdraw_vmm(task)
            note(task.node, job=None, boot=None)


def _leave_bios_mode(task: TaskManager) -> None:
    """An earlier tenant's image may have booted by BIOS."""
    if task.node.boot_mode == boot_modes.LEGACY_BIOS:
        conductor.node_set_boot_mode(task, boot_modes.UEFI)
        conductor.node_cache_boot_mode(task)
