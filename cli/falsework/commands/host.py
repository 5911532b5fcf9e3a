import time
from typing import Annotated

from typer import Option

from falsework.client import Json, given
from falsework.errors import FalseworkError
from falsework.instances.outcome import Timeout, Wait
from falsework.quantities import parse_rate
from falsework.shell import Noun, Shell

app = Noun("host", "Servers that run VMs. For operators.")

POLL_SECONDS = 1

Tags = Annotated[list[str] | None, Option("--tag", help="It counts as a node's tag does.")]
CpuRatio = Annotated[float | None, Option(help="Virtual CPUs for each real one.")]
Rate = Annotated[
    str | None, Option(metavar="SIZE|unlimited", help="What it can always deliver in a second.")
]
Qos = Annotated[bool | None, Option("--qos/--no-qos", help="Apply guarantees, limits and weights.")]


@app.command()
def create(
    shell: Shell,
    name: str,
    zone: str | None = None,
    rack: str | None = None,
    tags: Tags = None,
    cpu_ratio: CpuRatio = None,
    disk_rate: Rate = None,
    network_rate: Rate = None,
    qos: Qos = None,
) -> None:
    """Add a host, and print the token with which its agent joins."""
    body = given(name=name, zone=zone, rack=rack, tags=tags or None, cpu_ratio=cpu_ratio, qos=qos)
    _tell_token(shell, shell.api.post("hosts", json=body | _rates(disk_rate, network_rate)))


@app.command()
def install(
    shell: Shell,
    name: str,
    node: Annotated[str, Option()],
    image: Annotated[str, Option(help="Debian 12 or later, with cloud-init.")],
    network: str | None = None,
) -> None:
    """Turn a node into a host that has been created and has not joined."""
    body = given(node=node, image=image, network=network)
    host = shell.api.post("hosts", name, "install", json=body)
    shell.done(host, f"Installing {name} on node {node}. It joins once its OS has booted.")


@app.command()
def token(shell: Shell, name: str) -> None:
    """Print a new token. Whoever uses it becomes the host."""
    _tell_token(shell, shell.api.post("hosts", name, "token"))


@app.command("list")
def list_hosts(shell: Shell) -> None:
    """List the hosts."""
    columns = ("name", "state", "zone", "rack", "load.machines", "cpu_count", "memory_bytes")
    shell.table(shell.api.list("hosts"), *columns, "has_kvm", "trouble")


@app.command()
def show(shell: Shell, name: str) -> None:
    """Show one host."""
    shell.show(shell.api.get("hosts", name))


@app.command()
def update(
    shell: Shell,
    name: str,
    new_name: Annotated[str | None, Option("--name")] = None,
    zone: str | None = None,
    rack: str | None = None,
    tags: Tags = None,
    cpu_ratio: CpuRatio = None,
    disk_rate: Rate = None,
    network_rate: Rate = None,
    qos: Qos = None,
) -> None:
    """Change a host. The tags given replace the old ones, and '' removes a zone, a rack or them."""
    kept = [tag for tag in tags if tag] if tags else None
    body = given(name=new_name, tags=kept, cpu_ratio=cpu_ratio, qos=qos)
    body |= {key: text or None for key, text in given(zone=zone, rack=rack).items()}
    host = shell.api.patch("hosts", name, json=body | _rates(disk_rate, network_rate))
    shell.done(host, f"Updated host {host['name']}.")


@app.command()
def drain(shell: Shell, name: str, wait: Wait = False, timeout: Timeout = None) -> None:
    """Take no more VMs, and move all away. One that runs is shut down, and started elsewhere."""
    host, began = shell.api.patch("hosts", name, json={"draining": True}), time.monotonic()
    while wait and (host["load"]["machines"] or host["load"]["disk_bytes"]):
        if timeout is not None and time.monotonic() - began >= timeout:
            raise FalseworkError(
                f"{name} is not empty yet. The timeline of each VM on it says why."
            )
        time.sleep(POLL_SECONDS)
        host = shell.api.get("hosts", host["id"])
    shell.done(host, f"Host {name} is {'empty' if wait else 'being drained'}.")


@app.command()
def resume(shell: Shell, name: str) -> None:
    """End a drain."""
    shell.done(shell.api.patch("hosts", name, json={"draining": False}), f"{name} takes VMs again.")


@app.command()
def delete(
    shell: Shell,
    name: str,
    force: Annotated[
        bool, Option("--force", help="Even with writes that have not landed.")
    ] = False,
) -> None:
    """Delete an empty host. For a silent one, be sure first that its VMs are off."""
    shell.done(shell.api.delete("hosts", name, force=force), f"Deleted host {name}.")


def _rates(disk: str | None, network: str | None) -> Json:
    texts = given(disk_bytes_per_second=disk, network_bytes_per_second=network)
    return {key: parse_rate(text) for key, text in texts.items()}


def _tell_token(shell: Shell, host: Json) -> None:
    shell.done(host, f"FALSEWORK_HOST_TOKEN={host['token']}")
    if not shell.json:
        shell.say("It works once, within a day. Give it to `falsework-host run`.")
