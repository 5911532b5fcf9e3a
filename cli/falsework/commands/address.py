from typing import Annotated

import typer

from falsework.client import given
from falsework.shell import Noun, Shell

app = Noun("address", "IP addresses that outlive instances.")

Address = Annotated[str, typer.Argument(help="An IP address, a name or an id.")]


@app.command("create")
def create_address(
    shell: Shell,
    name: Annotated[str | None, typer.Argument()] = None,
    network: str | None = None,
    ip: Annotated[str | None, typer.Option(help="This address, not the next free one.")] = None,
    ipv6: Annotated[bool, typer.Option("--ipv6")] = False,
    virtual: Annotated[
        bool, typer.Option("--virtual", help="A virtual IP, which guests move among themselves.")
    ] = False,
) -> None:
    """Reserve an address for the project."""
    wish = given(name=name, network=network, address=ip, version=6 if ipv6 else None)
    address = shell.api.post("addresses", json={**wish, "virtual": virtual})
    shell.done(address, f"Reserved {address['address']} on {address['network']}.")


@app.command("list")
def list_addresses(
    shell: Shell,
    network: str | None = None,
    kind: Annotated[str | None, typer.Option(help="ephemeral, reserved or virtual.")] = None,
) -> None:
    """List addresses, instances' own among them."""
    addresses = shell.api.list("addresses", network=network, kind=kind)
    shell.table(addresses, "address", "name", "kind", "network", "project", "instance_id")


@app.command("show")
def show_address(shell: Shell, address: Address) -> None:
    """Show an address."""
    shell.show(shell.api.get("addresses", address))


@app.command("keep")
def keep_address(shell: Shell, address: Address, name: str | None = None) -> None:
    """Reserve an address that an instance already has, so that it outlives the instance."""
    kept = shell.api.patch("addresses", address, json=given(kind="reserved", name=name))
    shell.done(kept, f"Reserved {kept['address']}.")


@app.command("rename")
def rename_address(shell: Shell, address: Address, name: str) -> None:
    """Give an address a name."""
    named = shell.api.patch("addresses", address, json={"name": name})
    shell.done(named, f"{named['address']} is now named {name}.")


@app.command("attach")
def attach_address(shell: Shell, address: Address, instance: str) -> None:
    """Give a reserved address to an instance that is on its network."""
    wish = {"instance_id": shell.api.get("instances", instance)["id"]}
    attached = shell.api.post("addresses", address, "attach", json=wish)
    shell.done(
        attached,
        f"Attached {attached['address']}. Add it in the guest, or reinstall to have that done.",
    )


@app.command("detach")
def detach_address(shell: Shell, address: Address) -> None:
    """Take a reserved address back from its instance."""
    detached = shell.api.post("addresses", address, "detach")
    shell.done(detached, f"Detached {detached['address']}. Remove it in the guest too.")


@app.command("delete")
def delete_address(shell: Shell, address: Address) -> None:
    """Release a reserved address or a virtual IP."""
    shell.done(shell.api.delete("addresses", address), f"Released {address}.")
