"""The commands that only VMs have."""

from typing import Annotated

from typer import Argument, Option

from falsework.client import Json, given
from falsework.errors import FalseworkError
from falsework.instances.goals import Goal
from falsework.instances.outcome import Force, Timeout, Wait, finish
from falsework.shell import Noun, Shell

app = Noun()

Views = Annotated[
    list[str] | None,
    Option(
        "--attach",
        metavar="VIEW[,tag=TAG][,service=SERVICE]",
        help="A view for a VM, by virtio-fs or through a file service.",
    ),
]
NetworkService = Annotated[str | None, Option(help="A service that is to have the VM's card.")]
Host = Annotated[str | None, Option(help="The VM's host. For operators.")]
DiskHost = Annotated[str | None, Option(help="The host of the VM's disk. For operators.")]


def views(texts: list[str] | None) -> list[Json] | None:
    return [_view(text) for text in texts if text] if texts else None


def _view(text: str) -> Json:
    name, *settings = text.split(",")
    pairs = dict(setting.partition("=")[::2] for setting in settings)
    if pairs.keys() - {"tag", "service"}:
        raise FalseworkError(f"{text!r} is not a view. Write VIEW[,tag=TAG][,service=SERVICE].")
    return {"view": name, **pairs}


@app.command()
def resize(shell: Shell, name: str, flavor: Annotated[str, Option()]) -> None:
    """Give a stopped VM another flavor. Its disk never shrinks."""
    finish(shell, shell.api.post("instances", name, "resize", json={"flavor": flavor}), None, None)


@app.command()
def equip(
    shell: Shell, name: str, attached: Views = None, network_service: NetworkService = None
) -> None:
    """Replace a stopped VM's views or its network service. '' removes either."""
    body = given(views=views(attached))
    if network_service is not None:
        body["network_service"] = network_service or None
    finish(shell, shell.api.post("instances", name, "equip", json=body), None, None)


@app.command()
def move(
    shell: Shell,
    name: str,
    host: Host = None,
    disk_host: DiskHost = None,
    force: Force = False,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Stop a VM and start it on another host. With --disk-host alone, it keeps running."""
    body = given(host=host, disk_host=disk_host, force=force)
    instance = shell.api.post("instances", name, "move", json=body)
    finish(shell, instance, Goal.SETTLED if wait else None, timeout)


@app.command("roll-back")
def roll_back(
    shell: Shell,
    name: str,
    snapshot: Annotated[str, Argument(help="One of its own.")],
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Put a stopped VM's disk and private branches back. What its disk got since is lost."""
    instance = shell.api.post("instances", name, "roll-back", json={"snapshot": snapshot})
    finish(shell, instance, Goal.SETTLED if wait else None, timeout)
