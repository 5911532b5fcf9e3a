from ipaddress import ip_network
from typing import Annotated

import typer

from falsework import subnet_options as options
from falsework.client import given
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun("subnet", "The ranges of addresses in a network.")

Subnet = Annotated[str, typer.Argument(help="A CIDR or an id.")]
Network = Annotated[str | None, typer.Option(help="Look only in this network.")]
Gateway = Annotated[str | None, typer.Option(metavar="IP", help="The default route.")]


@app.command("create")
def create_subnet(
    shell: Shell,
    cidr: str,
    network: Annotated[str, typer.Option()],
    gateway: Gateway = None,
    dns: options.Dns = None,
    search: options.Search = None,
    routes: options.Routes = None,
    reserved: options.Reserved = None,
) -> None:
    """Add an IPv4 or IPv6 subnet to a network."""
    wish = given(network=network, cidr=cidr, gateway=gateway)
    subnet = shell.api.post("subnets", json=wish | options.settings(dns, search, routes, reserved))
    shell.done(subnet, f"Added {subnet['cidr']} to {subnet['network']}.")


@app.command("list")
def list_subnets(shell: Shell, network: Network = None) -> None:
    """List subnets."""
    subnets = shell.api.list("subnets", network=network)
    shell.table(subnets, "cidr", "network", "gateway", "dns_servers", "id")


@app.command("show")
def show_subnet(shell: Shell, subnet: Subnet, network: Network = None) -> None:
    """Show a subnet."""
    shell.show(shell.api.get("subnets", _id(shell, subnet, network)))


@app.command("update")
def update_subnet(
    shell: Shell,
    subnet: Subnet,
    network: Network = None,
    gateway: Gateway = None,
    dns: options.Dns = None,
    search: options.Search = None,
    routes: options.Routes = None,
    reserved: options.Reserved = None,
) -> None:
    """Change a subnet. An option replaces its whole list, and `none` clears it."""
    change = options.settings(dns, search, routes, reserved)
    if gateway:
        change["gateway"] = None if gateway == "none" else gateway
    changed = shell.api.patch("subnets", _id(shell, subnet, network), json=change)
    shell.done(changed, f"Updated {changed['cidr']}.")


@app.command("delete")
def delete_subnet(shell: Shell, subnet: Subnet, network: Network = None) -> None:
    """Delete a subnet in which no address is taken."""
    shell.done(shell.api.delete("subnets", _id(shell, subnet, network)), f"Deleted {subnet}.")


def _id(shell: Shell, reference: str, network: str | None) -> str:
    try:
        cidr = str(ip_network(reference))
    except ValueError:
        return reference
    candidates = shell.api.list("subnets", network=network, search=cidr)
    ids: list[str] = [subnet["id"] for subnet in candidates if subnet["cidr"] == cidr]
    if not ids:
        raise FalseworkError(f"There is no subnet {cidr}.")
    if len(ids) > 1:
        raise FalseworkError(f"More than one network has {cidr}; give --network.")
    return ids[0]
