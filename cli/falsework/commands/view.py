import sys
from typing import Annotated

from typer import Option

from falsework.client import Json, given
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell
from falsework.views import attachments, fstab
from falsework.views.attachments import File, Lines

app = Noun("view", "Name spaces made of branches, for servers to mount.")

Force = Annotated[bool, Option("--force", help="Go on without the writes of a silent host.")]


@app.command("create")
def create_view(
    shell: Shell, name: str, file: File = None, attach: Lines = None, description: str | None = None
) -> None:
    """Make a view. Each line is like `debian:/usr /usr read-only` or `none /tmp volatile`."""
    attached = attachments.read(shell, file, attach)
    if attached is None:
        raise FalseworkError("Say what it attaches, with --file or --attach.")
    wish = given(name=name, description=description, attachments=attached)
    shell.done(shell.api.post("views", json=wish), f"Created {name}.")


@app.command("list")
def list_views(
    shell: Shell, branch: Annotated[str | None, Option(help="Only those that attach it.")] = None
) -> None:
    """List the views."""

    def count(view: Json) -> int:
        return len(view["attachments"])

    views = shell.api.list("views", branch=branch)
    shell.table(views, "name", "project", ("attachments", count), "is_snapshot", "description")


@app.command("show")
def show_view(shell: Shell, view: str) -> None:
    """Show one view."""
    shell.show(shell.api.get("views", view))


@app.command("cat")
def print_view(shell: Shell, view: str) -> None:
    """Print a view as the text that --file takes."""
    found = shell.api.get("views", view)
    if shell.json:
        return shell.show(found)
    # It is read back as UTF-8, whatever the locale.
    sys.stdout.buffer.write(fstab.text(attachments.lines_of(found)).encode())


@app.command("update")
def update_view(
    shell: Shell,
    view: str,
    file: File = None,
    attach: Lines = None,
    name: str | None = None,
    description: str | None = None,
) -> None:
    """Change a view. The attachments given replace all the old ones, in its mounts too."""
    attached = attachments.read(shell, file, attach)
    wish = given(name=name, description=description, attachments=attached)
    changed = shell.api.patch("views", view, json=wish)
    shell.done(changed, f"Updated {changed['name']}.")


@app.command("delete")
def delete_view(
    shell: Shell,
    view: str,
    with_branches: Annotated[
        bool, Option("--with-branches", help="Also the forks or snapshots that were made with it.")
    ] = False,
) -> None:
    """Delete a view that has no mounts."""
    shell.done(shell.api.delete("views", view, with_branches=with_branches), f"Deleted {view}.")


@app.command("flush")
def flush_view(shell: Shell, view: str) -> None:
    """Wait until the writes that hosts hold for its branches are in those branches."""
    shell.done(shell.api.post("views", view, "flush"), f"Flushed {view}.")


@app.command("snapshot")
def snapshot_view(
    shell: Shell, view: str, name: str, force: Force = False, description: str | None = None
) -> None:
    """Make a view of snapshots of its branches, all taken at one instant."""
    wish = given(name=name, force=force, description=description)
    shell.done(shell.api.post("views", view, "snapshot", json=wish), f"Made {name} from {view}.")


@app.command("fork")
def fork_view(
    shell: Shell,
    view: str,
    name: str,
    frozen: Annotated[bool, Option("--frozen", help="Fork the shared branches too.")] = False,
    force: Force = False,
    description: str | None = None,
) -> None:
    """Make a view with forks of its private branches and snapshots, and the same shared ones."""
    wish = given(name=name, frozen=frozen, force=force, description=description)
    shell.done(shell.api.post("views", view, "fork", json=wish), f"Made {name} from {view}.")
