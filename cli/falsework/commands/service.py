import time
from enum import StrEnum
from typing import Annotated

from typer import Option

from falsework import firewall
from falsework.client import Json, given
from falsework.errors import FalseworkError
from falsework.instances.outcome import Timeout, Wait
from falsework.quantities import parse_size
from falsework.shell import Noun, Shell

app = Noun("service", "Small VMs that hold other VMs' files, or their network stacks.")

POLL_SECONDS = 0.5


class Kind(StrEnum):
    FILE = "file"
    NETWORK = "network"


Policy = Annotated[str | None, Option(help="Decides who may use labelled files.")]
Rules = Annotated[
    list[str] | None,
    Option("--rule", metavar=f"'{firewall.FORM}'", help="The first that matches decides."),
]
AutoUpgrade = Annotated[bool | None, Option(help="Restart it when there is a new image.")]


@app.command()
def create(
    shell: Shell,
    name: str,
    kind: Annotated[Kind, Option()],
    cpus: int | None = None,
    memory: Annotated[str | None, Option(metavar="SIZE")] = None,
    zone: str | None = None,
    beside: Annotated[str | None, Option(help="A service whose clients it is to share.")] = None,
    host: Annotated[str | None, Option(help="Use this host. For operators.")] = None,
    policy: Policy = None,
    rules: Rules = None,
    auto_upgrade: AutoUpgrade = None,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Start a service. Its clients will all be on its host."""
    body = given(name=name, kind=kind, cpu_count=cpus, memory_bytes=memory and parse_size(memory))
    body |= given(zone=zone, beside=beside, host=host, policy=policy, auto_upgrade=auto_upgrade)
    _finish(shell, shell.api.post("services", json=body | _firewall(rules)), wait, timeout)


@app.command("list")
def list_services(shell: Shell, kind: Kind | None = None, host: str | None = None) -> None:
    """List services, with their clients."""
    clients = ("clients", lambda service: [client["instance"] for client in service["clients"]])
    found = shell.api.list("services", kind=kind, host=host)
    shell.table(found, "name", "project", "kind", "state", "host", "upgradable", clients)


@app.command()
def show(shell: Shell, name: str) -> None:
    """Show one service."""
    shell.show(shell.api.get("services", name))


@app.command()
def update(
    shell: Shell,
    name: str,
    new_name: Annotated[str | None, Option("--name")] = None,
    policy: Policy = None,
    rules: Rules = None,
    auto_upgrade: AutoUpgrade = None,
) -> None:
    """Change a service. The rules given replace the old ones, and '' removes them or the policy."""
    body = given(name=new_name, auto_upgrade=auto_upgrade) | _firewall(rules)
    if policy is not None:
        body["policy"] = policy or None
    service = shell.api.patch("services", name, json=body)
    shell.done(service, f"Updated service {service['name']}.")


@app.command()
def restart(shell: Shell, name: str, wait: Wait = False, timeout: Timeout = None) -> None:
    """Restart a service. Its clients wait, and connect again."""
    _finish(shell, shell.api.post("services", name, "restart"), wait, timeout)


@app.command()
def upgrade(shell: Shell, name: str, wait: Wait = False, timeout: Timeout = None) -> None:
    """Restart a service with the newest image, unless it has that."""
    _finish(shell, shell.api.post("services", name, "upgrade"), wait, timeout)


@app.command()
def delete(
    shell: Shell,
    name: str,
    force: Annotated[
        bool, Option("--force", help="Even with writes that have not landed.")
    ] = False,
) -> None:
    """Delete a service that has no clients."""
    shell.done(shell.api.delete("services", name, force=force), f"Deleted service {name}.")


def _firewall(rules: list[str] | None) -> Json:
    return {"firewall": [firewall.parse(rule) for rule in rules if rule]} if rules else {}


def _finish(shell: Shell, service: Json, wait: bool, timeout: float | None) -> None:
    began = time.monotonic()
    while wait and service["state"] != "healthy":
        if timeout is not None and time.monotonic() - began >= timeout:
            cause = service["trouble"] or ""
            raise FalseworkError(f"{service['name']} is still {service['state']}. {cause}".strip())
        time.sleep(POLL_SECONDS)
        service = shell.api.get("services", service["id"])
    shell.done(service, f"{service['name']} is {service['state']} on host {service['host']}.")
