"""The calls by which the control plane drives the plug-in.

Each that needs the BMC runs in the background under the node's lock, and leaves its outcome in the
node's notes or in `last_error`. So a slow BMC holds up none of the control plane's workers.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from ironic.common import boot_devices, exception, states
from ironic.conductor import deployments, periodics
from ironic.conductor import utils as conductor
from ironic.conductor.task_manager import TaskManager
from ironic.drivers import base
from oslo_log import log

from falsework_ironic import summaries
from falsework_ironic.boot import has_override
from falsework_ironic.job import Job, note, notes, redact

LOG = log.getLogger(__name__)
_OVERRIDE_CHECK_SECONDS = 30
_BACKGROUND = ThreadPoolExecutor(32, "confirm")
_DEPLOYED = (states.DEPLOYWAIT, states.ACTIVE)
_STATES_NEEDED = {
    "confirm_boot": (states.DEPLOYWAIT,),
    "offer_vmm": (states.ACTIVE,),
    "end_rescue": (states.RESCUE, states.RESCUEFAIL, states.UNRESCUEFAIL),
    # The last three are those of a deployed server after Ironic has lost its database.
    "boot_from_disk": (states.ACTIVE, states.ENROLL, states.MANAGEABLE, states.AVAILABLE),
}


class Passthru(base.VendorInterface):
    def get_properties(self) -> dict[str, str]:
        return {}

    def validate(self, task: TaskManager, method: str | None = None, **_: Any) -> None:
        needed = _STATES_NEEDED.get(method or "")
        if needed and task.node.provision_state not in needed:
            raise exception.InvalidParameterValue(f"{method} needs a node that is '{needed[0]}'.")

    @base.driver_passthru(["POST"], async_call=False, description="Summarizes nodes of any driver.")
    def list_nodes(
        self, context: object, changed_since: str | None = None, state: str | None = None, **_: Any
    ) -> dict[str, Any]:
        return {"nodes": summaries.find(changed_since, state)}

    @base.passthru(["POST"], async_call=False, description="Ends 'wait call-back'.")
    def confirm_boot(self, task: TaskManager, **_: Any) -> dict[str, Any] | None:
        """The VMM has started the guest. Gives the node as it is then, unless that takes time."""
        task.process_event("resume")
        if task.node.console_enabled:
            # Ironic ends a deployment by starting the console again, which needs the BMC.
            task.spawn_after(_BACKGROUND.submit, deployments.do_next_deploy_step, task, None)
            return None
        deployments.do_next_deploy_step(task, None)
        return summaries.summary(task.node)

    @base.passthru(["POST"], description="Boots the VMM from now on. Does not reboot.")
    def offer_vmm(self, task: TaskManager, **_: Any) -> None:
        with _recording_failure(task):
            task.driver.boot.boot_vmm_always(task)

    @base.passthru(["POST"], description="Boots from the disk from now on. Does not reboot.")
    def boot_from_disk(self, task: TaskManager, **_: Any) -> None:
        with _recording_failure(task):
            task.driver.boot.boot_disk_always(task)

    @base.passthru(["POST"], description="Powers on, after mending the boot override.")
    def power_on(self, task: TaskManager, **_: Any) -> None:
        with _recording_failure(task):
            _restore_override(task)
            conductor.node_power_action(task, states.POWER_ON)

    @base.passthru(["POST"], description="Leaves rescue as 'unrescue' does, but stays off.")
    def end_rescue(self, task: TaskManager, **_: Any) -> None:
        with _recording_failure(task):
            conductor.node_power_action(task, states.POWER_OFF)
            task.process_event("unrescue")
            try:
                task.driver.rescue.clean_up(task)
                task.driver.boot.prepare_instance(task)
            except Exception:
                task.process_event("fail")
                raise
            task.process_event("done")

    @base.passthru(["POST"], description="Reads the power state, and notes `checked`.")
    def check_bmc(self, task: TaskManager, check: str = "", **_: Any) -> None:
        with _recording_failure(task):
            task.node.power_state = task.driver.power.get_power_state(task)
            note(task.node, checked=check)

    @base.clean_step(
        priority=0,
        requires_ramdisk=False,
        argsinfo={"job": {"description": "What to note as `cleaned`.", "required": True}},
    )
    def note_cleaned(self, task: TaskManager, job: str) -> None:
        """The last step of a cleaning. A node looks the same before and after one otherwise."""
        note(task.node, cleaned=job)

    @periodics.node_periodic(
        purpose="checking boot overrides",
        spacing=_OVERRIDE_CHECK_SECONDS,
        filters={"provision_state_in": _DEPLOYED, "reserved": False},
        predicate_extra_fields=["driver_internal_info"],
        predicate=lambda node: notes(node).get("boot") == "vmm",
    )
    def _keep_override(self, task: TaskManager, manager: object, context: object) -> None:
        """A guest reboots without asking, and some BMCs keep an override for one boot only."""
        try:
            boot = task.driver.boot
            if boot.has_lost_files(task, Job.of(task.node)) or not has_override(
                task, boot.vmm_device
            ):
                task.upgrade_lock(purpose="restoring the boot override")
                _restore_override(task)
        except exception.IronicException as error:
            LOG.warning("Node %s keeps no boot override: %s", task.node.uuid, redact(str(error)))


def _restore_override(task: TaskManager) -> None:
    if task.node.provision_state not in _DEPLOYED:
        return
    match notes(task.node).get("boot"):
        case "vmm":
            task.driver.boot.boot_vmm_always(task)
        case "disk" if not has_override(task, boot_devices.DISK):
            task.driver.boot.boot_disk_always(task)


@contextmanager
def _recording_failure(task: TaskManager) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Sushy's errors reach here unwrapped.
        task.node.last_error = redact(str(error))
    else:
        task.node.last_error = None
    task.node.save()
