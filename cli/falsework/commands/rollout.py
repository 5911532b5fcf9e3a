from enum import StrEnum
from typing import Annotated

from typer import Option

from falsework.client import Json, given
from falsework.instances import seed
from falsework.rollouts import options
from falsework.shell import Noun, Shell

app = Noun("rollout", "Reinstall or encrypt instances in waves, each of which must prove healthy.")


class Action(StrEnum):
    REINSTALL = "reinstall"
    ENCRYPT = "encrypt"
    DECRYPT = "decrypt"
    REKEY = "rekey"


class PauseAfter(StrEnum):
    NEVER = "never"
    CANARY = "canary"
    WAVE = "wave"


Wait = Annotated[bool, Option("--wait", help="Show progress until it ends or pauses.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", min=0, help="Stop waiting after this.")]

_TARGET_COLUMNS = ("wave", "name", "node", "rack", "state", "message")


@app.command()
def create(
    shell: Shell,
    name: str,
    action: Action = Action.REINSTALL,
    image: Annotated[str | None, Option(help="The new image; NAME@N for an earlier one.")] = None,
    instances: Annotated[list[str] | None, Option("--instance", help="Select this one.")] = None,
    tags: Annotated[list[str] | None, Option("--tag", help="Select by this tag.")] = None,
    from_image: Annotated[str | None, Option(help="Select by the image that they have.")] = None,
    flavor: str | None = None,
    zone: str | None = None,
    rack: str | None = None,
    spread_group: str | None = None,
    everything: Annotated[bool, Option("--all", help="Select the whole project.")] = False,
    again: Annotated[bool, Option("--again", help="Also those that have the image.")] = False,
    user_data: Annotated[str | None, Option(metavar="FILE", help="Replaces each one's.")] = None,
    force: Annotated[bool, Option("--force", help="Cut the power without asking the OS.")] = False,
    canary: Annotated[int, Option(help="The first wave's size. Any failure in it pauses.")] = 1,
    wave_size: Annotated[str, Option(metavar="N|N%")] = "1",
    max_per_rack: Annotated[int | None, Option(help="In one wave.")] = None,
    gate: Annotated[str, Option(metavar=options.GATES, help="What healthy means.")] = "tcp:22",
    gate_timeout: Annotated[int | None, Option(metavar="SECONDS", help="Else 900.")] = None,
    gate_stable: Annotated[int, Option(metavar="SECONDS", help="It must pass this long.")] = 0,
    failure_budget: Annotated[int, Option(help="One more failure than this pauses.")] = 0,
    pause_after: PauseAfter = PauseAfter.NEVER,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show the waves.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Replace or convert the OS disks of the instances that meet every condition given."""
    selection = given(
        all=everything,
        instances=instances or None,
        tags=tags or None,
        image=from_image,
        flavor=flavor,
        zone=zone,
        rack=rack,
        spread_group=spread_group,
    )
    body = given(
        name=name,
        action=action,
        image=image,
        selection=selection,
        again=again,
        force=force,
        canary=canary,
        max_per_rack=max_per_rack,
        gate=options.gate(gate) | given(timeout_seconds=gate_timeout, stable_seconds=gate_stable),
        failure_budget=failure_budget,
        pause_after=pause_after,
        **options.wave_size(wave_size),
        **seed.user_data(user_data, shell.say),
    )
    if dry_run:
        preview = shell.api.post("rollout-previews", json=body)
        if shell.json:
            return shell.done(preview, "")
        return shell.table(preview["targets"], *_TARGET_COLUMNS)
    _finish(shell, shell.api.post("rollouts", json=body), wait, timeout)


@app.command("list")
def list_rollouts(shell: Shell, state: str | None = None) -> None:
    """List rollouts, newest first."""
    columns = ("name", "project", "state", "action", "image", "wave", "waves")
    counts = ("counts.healthy", "counts.failed", "counts.waiting")
    shell.table(shell.api.list("rollouts", state=state), *columns, *counts)


@app.command()
def show(shell: Shell, name: str) -> None:
    """Show one rollout."""
    shell.show(shell.api.get("rollouts", name))


@app.command()
def targets(shell: Shell, name: str, wave: int | None = None, state: str | None = None) -> None:
    """List a rollout's instances, wave by wave."""
    found = shell.api.list("rollouts", name, "targets", wave=wave, state=state)
    shell.table(found, *_TARGET_COLUMNS)


@app.command("wait")
def wait_for_end(shell: Shell, name: str, timeout: Timeout = None) -> None:
    """Show progress. Succeeds when it finishes or pauses as planned, and else fails."""
    _finish(shell, shell.api.get("rollouts", name), True, timeout)


@app.command()
def pause(shell: Shell, name: str) -> None:
    """Begin no more instances. Those that have begun go on."""
    _finish(shell, shell.api.post("rollouts", name, "pause"))


@app.command()
def resume(
    shell: Shell,
    name: str,
    retry: Annotated[bool, Option("--retry", help="Try those that failed again.")] = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Go on. Without --retry this accepts the failures so far, a canary's too."""
    _finish(shell, shell.api.post("rollouts", name, "resume", json={"retry": retry}), wait, timeout)


@app.command()
def cancel(shell: Shell, name: str) -> None:
    """End it, and let go of its instances. Nothing is undone."""
    _finish(shell, shell.api.post("rollouts", name, "cancel"))


@app.command()
def delete(shell: Shell, name: str) -> None:
    """Remove the record of a rollout that has ended."""
    shell.done(shell.api.delete("rollouts", name), f"Deleted rollout {name}.")


def _finish(shell: Shell, rollout: Json, wait: bool = False, timeout: float | None = None) -> None:
    from falsework.rollouts.following import follow, summary

    if wait:
        rollout = follow(shell, rollout, timeout)
    shell.done(rollout, summary(rollout))
