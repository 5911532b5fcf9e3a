from typing import Annotated

from typer import Option

from falsework.client import Json, given
from falsework.quantities import parse_size
from falsework.shell import Noun, Shell

app = Noun("flavor", "Classes of hardware that instances ask for.")

Cpus = Annotated[int | None, Option(help="The least hardware threads.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="The least memory, such as 64GiB.")]
Disk = Annotated[str | None, Option(metavar="SIZE", help="The least root disk, such as 960GB.")]
NodeTags = Annotated[list[str] | None, Option("--node-tag", help="A tag that nodes must have.")]
Default = Annotated[
    bool | None, Option("--default/--no-default", help="Use it when none is named.")
]
Standby = Annotated[int | None, Option(metavar="N", help="Keep so many free nodes powered on.")]


@app.command()
def create(
    shell: Shell,
    name: str,
    cpus: Cpus = None,
    memory: Memory = None,
    disk: Disk = None,
    node_tags: NodeTags = None,
    default: Default = None,
    standby: Standby = None,
    description: str | None = None,
) -> None:
    """Describe the least that a node must have."""
    body = given(name=name, default=default, standby_nodes=standby, description=description)
    flavor = shell.api.post("flavors", json=body | _hardware(cpus, memory, disk, node_tags))
    shell.done(flavor, f"Created flavor {name}.")


@app.command("list")
def list_flavors(shell: Shell) -> None:
    """List the flavors."""
    columns = ("name", "cpu_count", "memory_bytes", "disk_bytes", "node_tags", "default")
    shell.table(shell.api.list("flavors"), *columns, ("standby", _standby), "description")


@app.command()
def show(shell: Shell, name: str) -> None:
    """Show one flavor."""
    shell.show(shell.api.get("flavors", name))


@app.command()
def update(
    shell: Shell,
    name: str,
    new_name: Annotated[str | None, Option("--name")] = None,
    cpus: Cpus = None,
    memory: Memory = None,
    disk: Disk = None,
    node_tags: NodeTags = None,
    default: Default = None,
    standby: Standby = None,
    description: str | None = None,
) -> None:
    """Change a flavor. The tags given replace the old ones, and --node-tag '' removes them."""
    body = given(name=new_name, default=default, standby_nodes=standby, description=description)
    flavor = shell.api.patch("flavors", name, json=body | _hardware(cpus, memory, disk, node_tags))
    shell.done(flavor, f"Updated flavor {flavor['name']}.")


@app.command()
def delete(shell: Shell, name: str) -> None:
    """Delete a flavor that no instance has."""
    shell.done(shell.api.delete("flavors", name), f"Deleted flavor {name}.")


def _standby(flavor: Json) -> str:
    wanted = flavor["standby_nodes"]
    return f"{flavor['standby_ready']} of {wanted}" if wanted else ""


def _hardware(
    cpus: int | None, memory: str | None, disk: str | None, node_tags: list[str] | None
) -> Json:
    return given(
        cpu_count=cpus,
        memory_bytes=parse_size(memory) if memory else None,
        disk_bytes=parse_size(disk) if disk else None,
        node_tags=[tag for tag in node_tags if tag] if node_tags else None,
    )
