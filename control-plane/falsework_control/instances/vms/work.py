"""Each state's step for a VM, and what has not happened if it fails."""

from collections.abc import Callable

from falsework_control.instances.models import Instance
from falsework_control.instances.states import InstanceState
from falsework_control.instances.vms import moving, power, snapshots

S = InstanceState

WORK: dict[str, tuple[Callable[[Instance], float | None], str]] = {
    S.DEPLOYING: (power.deploy, "The VM was not started"),
    S.REINSTALLING: (power.stop, "The VM did not power off"),
    S.STOPPING: (power.stop, "The VM did not power off"),
    S.REBOOTING: (power.stop, "The VM did not power off"),
    S.STARTING: (power.start, "The VM was not started"),
    S.SNAPSHOTTING: (snapshots.take, "The snapshot was not taken"),
    S.ROLLING_BACK: (snapshots.roll_back, "Nothing was rolled back"),
    S.MOVING: (moving.move, "Nothing was moved"),
    S.DELETING: (power.delete, "The VM was not removed"),
}
