from typing import Annotated

from typer import Argument, Option

from falsework.client import Json, given
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun("trust", "What nodes have proved that they booted. For operators.")


@app.command("list")
def list_nodes(shell: Shell, trust: str | None = None) -> None:
    """List each node's trust, and the time of its evidence."""
    nodes = shell.api.list("nodes", trust=trust)
    shell.table(nodes, "name", "trust", "attested_at", "trust_reason")


@app.command()
def show(shell: Shell, node: str) -> None:
    """Show a node's TPM and its last evidence."""
    shell.show(shell.api.get("nodes", node, "trust"))


@app.command()
def enrol(
    shell: Shell,
    node: str,
    key: Annotated[str | None, Argument(help="Its SHA-256; else the one last shown.")] = None,
) -> None:
    """Say which TPM is the node's, by its endorsement key."""
    if not (key := key or shell.api.get("nodes", node, "trust")["presented_key"]):
        raise FalseworkError(f"{node} has shown no TPM yet. Give the key's SHA-256.")
    state = shell.api.put("nodes", node, "trust", json={"endorsement_key": key.lower()})
    shell.done(state, f"{state['node']} has the TPM {key}, and is {state['trust']}.")


@app.command()
def forget(shell: Shell, node: str) -> None:
    """Forget a node's TPM, its evidence, and what was approved for it alone."""
    shell.done(shell.api.delete("nodes", node, "trust"), f"The trust of {node} is unknown again.")


@app.command()
def approve(
    shell: Shell,
    node: Annotated[str, Argument(help="The node whose unapproved firmware is to be approved.")],
    zone: Annotated[str | None, Option(help="For the nodes in this zone.")] = None,
    rack: Annotated[str | None, Option(help="For those in this rack.")] = None,
    tag: Annotated[str | None, Option(help="For those with this tag.")] = None,
    everyone: Annotated[bool, Option("--all", help="For every node.")] = False,
    reason: str = "",
) -> None:
    """Approve the firmware that `trust show` lists as unapproved: for that node, or for a group."""
    if not (measurements := shell.api.get("nodes", node, "trust")["unapproved"]):
        raise FalseworkError(f"{node} has shown no firmware that is not approved.")
    group = given(zone=zone, rack=rack, tag=tag, all=everyone or None) or {"node": node}
    body = {"measurements": measurements, "reason": reason, **group}
    approval = shell.api.post("approvals", json=body)
    lines = (f"PCR {one['pcr']} {one['digest']} {one['description']}" for one in measurements)
    shell.done(approval, "\n".join([f"Approved for {_group(approval)}:", *lines]))


@app.command()
def approvals(shell: Shell, node: str | None = None) -> None:
    """List approvals, or those that cover one node."""
    columns = ("id", "kind", "created_at", "approved_by", "reason")
    shell.table(shell.api.list("approvals", node=node), ("for", _group), *columns)


@app.command()
def withdraw(shell: Shell, approval: str) -> None:
    """Withdraw an approval, by its id. Nodes that relied on it get no key at their next boot."""
    shell.done(shell.api.delete("approvals", approval), "The approval is withdrawn.")


def _group(approval: Json) -> str:
    parts = [f"{key} {approval[key]}" for key in ("node", "zone", "rack", "tag") if approval[key]]
    return ", ".join(parts) or "all nodes"
