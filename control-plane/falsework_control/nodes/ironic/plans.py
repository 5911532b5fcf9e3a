"""From what Ironic shows of a node, the one request that brings it closer to a goal.

These are pure functions. Each finds its way from any state, so the path after a crash or a failure
is the everyday path. `driver` sends the requests and counts them.
"""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from falsework_control.nodes.ironic.gateway import View
from falsework_control.nodes.ironic.registration import patch

SOFT_POWER_OFF_SECONDS = 20
"""How long Ironic holds the node for a shutdown; a hard power-off must wait that out."""


class Outcome(Enum):
    DONE = auto()
    WAIT = auto()


@dataclass(frozen=True)
class Request:
    name: str
    method: str
    path: str
    body: Any = field(default=None, repr=False)
    tries: int | None = 5
    """The need to send it once more than this is a fault."""
    instant: bool = False
    """It is done when it returns the changed node, so the next can follow at once."""


Decision = Outcome | Request
DONE, WAIT = Outcome.DONE, Outcome.WAIT

_TO_IDLE = {
    "enroll": "manage",
    **dict.fromkeys(("clean failed", "inspect failed"), "manage"),
    **dict.fromkeys(("clean wait", "inspect wait"), "abort"),
    **dict.fromkeys(("active", "wait call-back", "deploy failed", "error"), "deleted"),
    **dict.fromkeys(("rescue", "rescue wait", "rescue failed", "unrescue failed"), "deleted"),
}
UNDEPLOYED = ("enroll", "manageable", "available")
"""An instance's node is in one of these after Ironic has lost its database."""
_POWER = {True: "power on", False: "power off"}


def _provision(target: str, tries: int = 5, **options: Any) -> Request:
    return Request(target, "PUT", "/states/provision", {"target": target, **options}, tries)


def _set(changes: dict[str, Any]) -> Request:
    return Request("update", "PATCH", "", patch(changes), tries=None, instant=True)


def _passthru(method: str, **arguments: Any) -> Request:
    return Request(method, "POST", f"/vendor_passthru/{method}", arguments)


CONFIRM_BOOT = Request("confirm_boot", "POST", "/vendor_passthru/confirm_boot", {}, instant=True)
"""The plug-in refuses it unless the node is in `wait call-back`."""


def reach(view: View, goal: str) -> Decision:
    """Takes the node to `manageable` or `available`, ending what it was deployed for."""
    state = view.provision_state
    if state == goal:
        return DONE
    target = (_TO_IDLE | {"manageable": "provide", "available": "manage"}).get(state)
    return _provision(target) if target else WAIT


def check_bmc(view: View, check: str) -> Decision:
    if view.provision_state == "enroll":
        return _provision("manage", tries=3)
    if view.provision_state == "verifying":
        return WAIT
    return DONE if view.notes.get("checked") == check else _passthru("check_bmc", check=check)


def put_away(view: View) -> Decision:
    """Leaves the node off, and ready for a deployment's one request."""
    if (decision := reach(view, "available")) is not DONE:
        return decision
    return set_power(view, on=False, soft=False, asked=True)


def set_power(view: View, *, on: bool, soft: bool, asked: bool) -> Decision:
    """`asked`: the BMC has been told in this step. Ironic's own idea may be a minute old."""
    settled = not (view.reservation or view.target_power_state)
    if asked and settled and view.power_state == _POWER[on] and not (on and view.last_error):
        return DONE
    if on:
        return _passthru("power_on")
    if soft:
        body = {"target": "soft power off", "timeout": SOFT_POWER_OFF_SECONDS}
        return Request("shut down", "PUT", "/states/power", body, tries=None)
    return Request("power off", "PUT", "/states/power", {"target": "power off"})


def deploy(view: View, job: str, instance_info: Mapping[str, Any], **options: Any) -> Decision:
    """Starts a deployment, and is done when it is `active`."""
    state, ours = view.provision_state, view.job == job
    if ours and state == "active":
        return DONE
    if ours and state in ("deploying", "wait call-back"):
        return WAIT
    if not (ours and state == "deploy failed"):
        if (decision := reach(view, "available")) is not DONE:
            return decision
        if not ours:
            return _set({"/instance_info": instance_info})
    return _provision("active", **options)


def confirm_boot(view: View, job: str, running_info: Mapping[str, Any]) -> Decision:
    """Makes the node `active` without touching its power, whatever became of the deployment."""
    match view.provision_state:
        case "active" | "rescue" | "rescue wait" | "rescue failed":
            return DONE
        case "wait call-back":
            return CONFIRM_BOOT
        case "deploy failed" | "available":
            if view.job == job and view.instance_info["falsework"].get("running"):
                return _provision("active")
            return _set({"/instance_info": running_info})
        case "enroll" | "manageable":
            return reach(view, "available")
    return WAIT


def offer_vmm(view: View, running_info: Mapping[str, Any]) -> Decision:
    """Has every later boot start the VMM with these arguments, whatever Ironic has lost or kept."""
    wanted = running_info["falsework"]
    if (decision := confirm_boot(view, wanted["job"], running_info)) is not DONE:
        return decision
    if offers_vmm(view, wanted["job"], wanted["key"]):
        return DONE
    if not _is_for(view.instance_info.get("falsework", {}), wanted["job"], wanted["key"]):
        return _set({"/instance_info": running_info})
    return _passthru("offer_vmm")


def offers_vmm(view: View, job: str, key: str) -> bool:
    documents = (view.instance_info.get("falsework", {}), view.notes)
    return view.notes.get("boot") == "vmm" and all(_is_for(each, job, key) for each in documents)


def _is_for(document: Mapping[str, Any], job: str, key: str) -> bool:
    return (document.get("job"), document.get("key")) == (job, key)


def boot_from_disk(view: View) -> Decision:
    return DONE if view.notes.get("boot") == "disk" else _passthru("boot_from_disk")


def clean(view: View, job: str, steps: list[dict[str, Any]], *, ramdisk: bool) -> Decision:
    state = view.provision_state
    if state == "manageable" and view.notes.get("cleaned") == job:
        return DONE
    if view.extra.get("falsework_job") == job and state == "clean wait":
        return WAIT
    if (decision := reach(view, "manageable")) is not DONE:
        return decision
    if view.extra.get("falsework_job") != job:
        return _set({"/extra/falsework_job": job})
    last = {"interface": "vendor", "step": "note_cleaned", "args": {"job": job}}
    return _provision("clean", tries=2, clean_steps=[*steps, last], disable_ramdisk=not ramdisk)


def inspect(view: View, job: str) -> Decision:
    state, ours = view.provision_state, view.extra.get("falsework_job") == job
    if ours and state == "inspect wait":
        return WAIT
    if (decision := reach(view, "manageable")) is not DONE:
        return decision
    if not ours:
        before = view.inspection_finished_at or ""
        return _set({"/extra/falsework_job": job, "/extra/falsework_inspected_before": before})
    if view.inspection_finished_at not in (None, view.extra["falsework_inspected_before"]):
        return DONE
    return _provision("inspect", tries=2)


def rescue(view: View, password: str, kernel_arguments: str) -> Decision:
    wanted = f"%default% {kernel_arguments}"
    match view.provision_state:
        case "rescue":
            return DONE
        case "active" | "rescue failed" | "unrescue failed":
            if view.instance_info.get("kernel_append_params") != wanted:
                return _set({"/instance_info/kernel_append_params": wanted})
            return _provision("rescue", tries=2, rescue_password=password)
    return WAIT


def unrescue(view: View, sent: Container[str]) -> Decision:
    """`sent`: the requests of this step so far."""
    if view.provision_state in UNDEPLOYED:
        return _restart_from_disk(view, sent)
    match view.provision_state:
        case "active":
            return DONE
        case "rescue wait":
            return _provision("abort")
        case "rescue" | "rescue failed" | "unrescue failed":
            return _provision("unrescue")
    return WAIT


def end_rescue(view: View, sent: Container[str]) -> Decision:
    """Ironic's own `unrescue` would start the OS."""
    match view.provision_state:
        case "rescue wait":
            return _provision("abort")
        case "rescue" | "rescue failed" | "unrescue failed":
            return _passthru("end_rescue")
        case state if state in UNDEPLOYED:
            if (decision := boot_from_disk(view)) is not DONE:
                return decision
        case state if state != "active":
            return WAIT
    return set_power(view, on=False, soft=False, asked="end_rescue" in sent or "power off" in sent)


def _restart_from_disk(view: View, sent: Container[str]) -> Decision:
    if (decision := boot_from_disk(view)) is not DONE:
        return decision
    if "power_on" not in sent:
        decision = set_power(view, on=False, soft=False, asked="power off" in sent)
        if decision is not DONE:
            return decision
    return set_power(view, on=True, soft=False, asked="power_on" in sent)


def set_console(view: View, *, enabled: bool) -> Decision:
    if view.console_enabled == enabled:
        return DONE
    return Request(f"console {enabled}", "PUT", "/states/console", {"enabled": enabled}, tries=2)
