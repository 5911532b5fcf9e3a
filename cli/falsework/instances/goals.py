"""What one can wait for, and whether an instance has got there."""

from enum import StrEnum

from falsework.client import Json
from falsework.errors import FalseworkError


class Goal(StrEnum):
    RUNNING = "running"
    BARE_METAL = "bare-metal"
    ENCRYPTED = "encrypted"
    CALL = "call"
    STOPPED = "stopped"
    RESCUED = "rescued"
    CAPTURED = "captured"
    SETTLED = "settled"
    DELETED = "deleted"

    @property
    def lack(self) -> str:
        """What is said of an instance that has not got there."""
        return "has not called its ready URL" if self is Goal.CALL else f"is not {self}"

    def is_reached(self, instance: Json) -> bool:
        """Raises if the instance cannot get there without another request."""
        name, state = instance["name"], instance["state"]
        is_settled = self is Goal.SETTLED and state in ("running", "stopped")
        if state == "failed" or (is_settled and instance["error"]):
            error = instance["error"]
            detail = f" ({error['detail']})" if error["detail"] else ""
            raise FalseworkError(f"{name} failed: {error['message']}{detail}")
        if state == "deleting" and self is not Goal.DELETED:
            raise FalseworkError(f"{name} is being deleted.")
        if instance["kind"] == "vm" and self in (Goal.BARE_METAL, Goal.ENCRYPTED):
            raise FalseworkError(f"{name} is a VM, so it is never {self}.")
        if self is (Goal.BARE_METAL if instance["encrypted"] else Goal.ENCRYPTED):
            cause = (instance["conversion_error"] or {"message": ""})["message"]
            course = "stays encrypted" if instance["encrypted"] else "is not being encrypted"
            raise FalseworkError(f"{name} {course}. {cause}".strip())
        if self is Goal.CALL:
            return bool(state == "running" and instance["ready_at"])
        if self is Goal.CAPTURED:
            return bool(state != "capturing")
        return is_settled or self in (state, instance["phase"])
