from typing import Annotated

from typer import Option

from falsework.client import given
from falsework.instances.goals import Goal
from falsework.instances.outcome import Timeout, Wait, wait_for
from falsework.shell import Noun, Shell

app = Noun("snapshot", "A VM's disk and views at one instant.")


@app.command()
def create(
    shell: Shell,
    name: str,
    instance: Annotated[str, Option(help="A VM, running or stopped.")],
    description: str | None = None,
    wait: Wait = False,
    timeout: Timeout = None,
) -> None:
    """Take one. `instance create --kind vm --snapshot` clones it."""
    body = given(name=name, instance=instance, description=description)
    snapshot = shell.api.post("snapshots", json=body)
    if wait:
        wait_for(
            shell, [shell.api.get("instances", snapshot["instance_id"])], Goal.SETTLED, timeout
        )
        snapshot = shell.api.get("snapshots", snapshot["id"])
    shell.done(snapshot, f"Snapshot {name} is {snapshot['state']}.")


@app.command("list")
def list_snapshots(shell: Shell, instance: str | None = None) -> None:
    """List snapshots, oldest first."""
    columns = ("name", "project", "instance", "state", "size_bytes", "created_at")
    shell.table(shell.api.list("snapshots", instance=instance), *columns)


@app.command()
def show(shell: Shell, name: str) -> None:
    """Show one snapshot."""
    shell.show(shell.api.get("snapshots", name))


@app.command()
def delete(shell: Shell, name: str) -> None:
    """Delete a snapshot, with its copies of views. Its clones are not affected."""
    shell.done(shell.api.delete("snapshots", name), f"Deleted snapshot {name}.")
