from ipaddress import ip_address, ip_network
from typing import Annotated

import typer

from falsework import subnet_options as options
from falsework.client import Json, given
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun("network", "Networks that instances join.")

Default = Annotated[
    bool | None, typer.Option("--default/--no-default", help="For instances that name none.")
]


@app.command("create")
def create_network(
    shell: Shell,
    name: str,
    subnet: Annotated[
        list[str] | None, typer.Option(metavar="CIDR", help="IPv4 or IPv6; repeat for more.")
    ] = None,
    gateway: Annotated[
        list[str] | None, typer.Option(metavar="IP", help="At most one for each subnet.")
    ] = None,
    dns: options.Dns = None,
    search: options.Search = None,
    routes: options.Routes = None,
    reserved: options.Reserved = None,
    shared: Annotated[bool, typer.Option("--shared", help="Open to every project.")] = False,
    default: Default = None,
    vlan: int | None = None,
    tagged: Annotated[
        bool | None, typer.Option("--tagged/--untagged", help="Whether guests tag the VLAN.")
    ] = None,
    mtu: int | None = None,
    description: str | None = None,
) -> None:
    """Create a network. Each gateway, route and range goes to the subnet that it lies in."""
    subnets = _distribute(
        subnet or [], gateway or [], options.settings(dns, search, routes, reserved)
    )
    wish = given(default=default, vlan=vlan, tagged=tagged, mtu=mtu, description=description)
    network = shell.api.post(
        "networks", json={"name": name, "shared": shared, "subnets": subnets, **wish}
    )
    shell.done(network, f"Created the network {name}.")


def _distribute(cidrs: list[str], gateways: list[str], settings: Json) -> list[Json]:
    if (gateways or settings) and not cidrs:
        raise FalseworkError("Gateways, DNS, routes and ranges belong to a subnet: give --subnet.")
    subnets = [{**settings, "cidr": cidr, "routes": [], "reserved_ranges": []} for cidr in cidrs]
    for gateway in gateways:
        if _home(gateway, subnets).setdefault("gateway", gateway) != gateway:
            raise FalseworkError(f"{gateway} would be its subnet's second gateway.")
    for route in settings.get("routes", []):
        _home(route["gateway"], subnets)["routes"].append(route)
    for span in settings.get("reserved_ranges", []):
        _home(span["first"], subnets)["reserved_ranges"].append(span)
    return subnets


def _home(text: str, subnets: list[Json]) -> Json:
    try:
        address = ip_address(text.strip())
        for subnet in subnets:
            cidr = ip_network(subnet["cidr"], strict=False)
            if address in cidr or (address.is_link_local and address.version == cidr.version == 6):
                return subnet
    except ValueError as error:
        raise FalseworkError(f"{error}.") from None
    raise FalseworkError(f"{text} lies in none of the subnets.")


@app.command("list")
def list_networks(shell: Shell) -> None:
    """List the networks that you may use."""
    shell.table(
        shell.api.list("networks"),
        "name",
        ("owner", lambda network: network["project"] or "(shared)"),
        "default",
        "vlan",
        "isolated",
        ("subnets", lambda network: [subnet["cidr"] for subnet in network["subnets"]]),
    )


@app.command("show")
def show_network(shell: Shell, network: str) -> None:
    """Show a network. `subnet show` has the rest of each subnet."""
    found = shell.api.get("networks", network)
    brief = [{key: each[key] for key in ("cidr", "gateway")} for each in found["subnets"]]
    shell.show(found if shell.json else {**found, "subnets": brief})


@app.command("update")
def update_network(
    shell: Shell,
    network: str,
    name: str | None = None,
    default: Default = None,
    mtu: int | None = None,
    description: str | None = None,
) -> None:
    """Change a network. Instances see the change when they are next installed."""
    change = given(name=name, default=default, mtu=mtu, description=description)
    changed = shell.api.patch("networks", network, json=change)
    shell.done(changed, f"Updated the network {changed['name']}.")


@app.command("delete")
def delete_network(shell: Shell, network: str) -> None:
    """Delete a network that nothing is on, with its subnets."""
    shell.done(shell.api.delete("networks", network), f"Deleted the network {network}.")
