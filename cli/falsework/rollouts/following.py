"""Waits for a rollout, and shows each instance's part in it meanwhile."""

import time

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from falsework.client import Json
from falsework.errors import FalseworkError
from falsework.instances.waiting import patience
from falsework.shell import Shell
from falsework.text import inert

POLL_SECONDS = 1


def summary(rollout: Json) -> str:
    if rollout["state"] == "running":
        return f"{rollout['name']} is running, at wave {rollout['wave']} of {rollout['waves']}."
    if rollout["state"] == "paused":
        return f"{rollout['name']} is paused. {rollout['message']}"
    counts = ", ".join(f"{count} {state}" for state, count in rollout["counts"].items() if count)
    return f"{rollout['name']} is {rollout['state']}: {counts}."


def follow(shell: Shell, rollout: Json, timeout: float | None) -> Json:
    """Returns the rollout once it has finished, or has paused as planned."""
    started = time.monotonic()
    said: dict[str, str] = {}
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn())
    is_live = shell.console.is_terminal
    progress = Progress(*columns, TimeElapsedColumn(), console=shell.console, disable=not is_live)

    def note(message: str, subject: str = "") -> None:
        if said.get(subject) != message:
            said[subject] = message
            shell.console.print(inert(message), soft_wrap=True)

    with progress:
        bar = progress.add_task("")
        while True:
            with patience(note):
                earlier, rollout = rollout["wave"], shell.api.get("rollouts", rollout["id"])
                for wave in () if shell.json else sorted({earlier, rollout["wave"]}):
                    for target in shell.api.list("rollouts", rollout["id"], "targets", wave=wave):
                        if target["state"] != "waiting":
                            note(f"{target['name']}: {target['message']}", target["instance_id"])
            counts = rollout["counts"]
            progress.update(
                bar,
                description=f"wave {rollout['wave']} of {rollout['waves']}",
                total=sum(counts.values()) - counts["skipped"],
                completed=counts["healthy"] + counts["failed"],
            )
            if rollout["state"] == "finished" or rollout["pause_cause"] == "planned":
                return dict(rollout)
            if rollout["state"] != "running":
                raise FalseworkError(summary(rollout))
            if timeout is not None and time.monotonic() - started >= timeout:
                raise FalseworkError(f"After {timeout:g} s, {summary(rollout)}")
            time.sleep(POLL_SECONDS)
