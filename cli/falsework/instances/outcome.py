"""How a command on an instance ends: at once or after a wait, and with one line about it."""

from typing import Annotated

from typer import Option

from falsework.client import Json
from falsework.instances.goals import Goal
from falsework.shell import Shell

Wait = Annotated[bool, Option("--wait", help="Show progress until it is done.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", min=0, help="Stop waiting after this.")]
Force = Annotated[bool, Option("--force", help="Cut the power without asking the OS first.")]


def wait_for(shell: Shell, instances: list[Json], goal: Goal, timeout: float | None) -> list[Json]:
    from falsework.instances.waiting import wait

    return wait(shell, instances, goal, timeout)


def finish(shell: Shell, instance: Json, goal: Goal | None, timeout: float | None) -> None:
    if goal:
        [instance] = wait_for(shell, [instance], goal, timeout)
    if goal is Goal.DELETED:
        shell.done(None, f"{instance['name']} is deleted.")
    else:
        shell.done(instance, summary(instance))


def summary(instance: Json) -> str:
    place = place_of(instance)
    where = f" on {'host' if instance['vm'] else 'node'} {place}" if place else ""
    phase = "" if instance["phase"] in ("initializing", "virtual") else f" ({instance['phase']})"
    addresses = f", at {', '.join(addresses_of(instance))}" if instance["addresses"] else ""
    return f"{instance['name']} is {instance['state']}{phase}{where}{addresses}."


def place_of(instance: Json) -> str | None:
    name: str | None = instance["vm"]["host"] if instance["vm"] else instance["node"]
    return name


def addresses_of(instance: Json) -> list[str]:
    return [each["address"] for each in instance["addresses"]]
