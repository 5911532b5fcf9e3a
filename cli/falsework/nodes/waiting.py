"""Follows a node until its work is done."""

import time
from enum import StrEnum

from falsework.client import Json
from falsework.errors import ApiError, FalseworkError
from falsework.shell import Shell
from falsework.text import inert, size

POLL_SECONDS = 0.5


class Goal(StrEnum):
    ENROLLED = "enrolled"
    VERIFIED = "verified"
    AVAILABLE = "available"
    RETIRED = "retired"
    DELETED = "deleted"


def fetch(shell: Shell, reference: str) -> Json | None:
    try:
        return dict(shell.api.get("nodes", reference))
    except ApiError as error:
        if error.code == "not-found":
            return None
        raise


def wait(shell: Shell, node: Json, goal: Goal, timeout: float | None) -> Json | None:
    """Raises as soon as the node is no longer on its way to the goal."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    name = node["name"]
    with shell.console.status("") as status:
        while not _has_reached(node, goal):
            error = node["error"] or node["bmc_error"]
            condition = f"{name} is {node['state']}{_progress(node)}. {error}".strip()
            if not _is_on_its_way(node, goal):
                raise FalseworkError(condition)
            if time.monotonic() > deadline:
                raise FalseworkError(f"Timed out. {condition}")
            # The spinner reads markup whatever its console does.
            status.update(inert(condition).replace("[", "("))
            time.sleep(POLL_SECONDS)
            if (latest := fetch(shell, node["id"])) is None:
                if goal is Goal.DELETED:
                    return None
                raise FalseworkError(f"{name} was deleted.")
            node = latest
    return node


def _has_reached(node: Json, goal: Goal) -> bool:
    if goal is Goal.VERIFIED:
        return not (_is_on_its_way(node, goal) or node["bmc_error"])
    return bool(node["state"] == goal)


def _is_on_its_way(node: Json, goal: Goal) -> bool:
    if goal is Goal.VERIFIED:
        return bool(node["bmc_unchecked"] or node["state"] == "verifying")
    if goal is Goal.DELETED or (node["state"] == "in-use" and goal is Goal.AVAILABLE):
        return True
    # A failure ends only once the node is off, and is reported then.
    return bool({goal, "failed"} & set(node["next_states"]))


def _progress(node: Json) -> str:
    progress = node["erase_progress"]
    return (
        f", {size(progress['done_bytes'])} of {size(progress['total_bytes'])}" if progress else ""
    )
