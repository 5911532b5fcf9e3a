import re
from typing import Annotated

import typer

from falsework.client import Json, given
from falsework.shell import Noun, Shell

app = Noun("port", "What each NIC of a node is for (operators).")

_SETTINGS = ("mac", "role", "bond", "bond_mode", "switch_port")


@app.command("list")
def list_ports(shell: Shell, node: str) -> None:
    """List a node's ports."""
    _show(shell, shell.api.get("nodes", node, "ports"))


@app.command("set")
def set_ports(
    shell: Shell,
    node: str,
    macs: Annotated[list[str], typer.Argument(metavar="MAC...")],
    role: Annotated[str | None, typer.Option(help="data or unused.")] = None,
    network: Annotated[str | None, typer.Option(help="The network that they carry.")] = None,
    bond: Annotated[str | None, typer.Option(help="Bond them under this name.")] = None,
    bond_mode: Annotated[str | None, typer.Option(help="802.3ad, active-backup, ...")] = None,
    switch_port: Annotated[str | None, typer.Option(help="For the switch hook.")] = None,
) -> None:
    """Change some ports, and leave the rest. `none` clears a network or a bond."""
    change = given(role=role, network=network, bond=bond, bond_mode=bond_mode)
    if change and not role:
        change["role"] = "data"
    if role == "unused":
        change = {"network": "none", "bond": "none", **change}
    if change.get("bond") == "none":
        change.setdefault("bond_mode", "none")
    change = {key: None if value == "none" else value for key, value in change.items()}

    present = {
        _digits(port["mac"]): port for port in shell.api.get("nodes", node, "ports")["ports"]
    }
    wishes = {key: _wish(port) for key, port in present.items() if port["configured"]}
    for mac in macs:
        before = _wish(present[_digits(mac)]) if _digits(mac) in present else {"mac": mac}
        wishes[_digits(mac)] = before | change | given(switch_port=switch_port)
    _show(shell, shell.api.put("nodes", node, "ports", json={"ports": list(wishes.values())}))


@app.command("reset")
def reset_ports(shell: Shell, node: str) -> None:
    """Give every port of a node its default again."""
    _show(shell, shell.api.put("nodes", node, "ports", json={"ports": []}))


def _digits(mac: str) -> str:
    return re.sub(r"[:.-]", "", mac.lower())


def _wish(port: Json) -> Json:
    return {"network": port["network_id"], **{key: port[key] for key in _SETTINGS}}


def _show(shell: Shell, reply: Json) -> None:
    shell.table(reply["ports"], "mac", "role", "network", "bond", "bond_mode", "switch_port")
