from typing import Annotated

from typer import Argument, Option

from falsework.client import given
from falsework.quantities import parse_rate, parse_size
from falsework.shell import Noun, Shell

app = Noun("qos", "What a VM's disk and network cards are promised, and what they get.")

Interface = Annotated[str, Argument(help="disk, or net0 and so on.")]
_TERMS = ("guarantee_bytes_per_second", "limit_bytes_per_second")


@app.command("list")
def list_interfaces(shell: Shell, instance: str) -> None:
    """List a VM's interfaces, with their terms."""
    interfaces = shell.api.list("instances", instance, "interfaces")
    shell.table(interfaces, "name", "network", "mac", *_TERMS, "weight")


@app.command("set")
def set_terms(
    shell: Shell,
    instance: str,
    interface: Interface,
    guarantee: Annotated[str | None, Option(metavar="SIZE", help="For each second.")] = None,
    limit: Annotated[str | None, Option(metavar="SIZE|unlimited")] = None,
    weight: Annotated[int | None, Option(help="Its part of what is not owed: 1 to 1000.")] = None,
) -> None:
    """Change an interface's terms, under the running guest."""
    least = parse_size(guarantee.removesuffix("/s")) if guarantee else None
    body = given(guarantee_bytes_per_second=least, weight=weight)
    if limit:
        body["limit_bytes_per_second"] = parse_rate(limit)
    changed = shell.api.patch("instances", instance, "interfaces", interface, json=body)
    shell.done(changed, f"Updated {interface} of {instance}.")


@app.command()
def samples(shell: Shell, instance: str, interface: Interface, since: str | None = None) -> None:
    """List what an interface got, oldest first."""
    found = shell.api.list("instances", instance, "interfaces", interface, "samples", since=since)
    shell.table(found, "ended_at", "bytes_per_second", *_TERMS, "busy_share", "breached")
