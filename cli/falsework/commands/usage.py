import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun("usage", "What projects have held, and for how long.")

Since = Annotated[str | None, Option(help="A date or a time, in UTC. Default: the month's start.")]
Until = Annotated[str | None, Option(help="Not included. Default: now.")]


@app.command("show")
def show_usage(shell: Shell, since: Since = None, until: Until = None) -> None:
    """Show totals by project and item."""
    report = shell.api.get("usage", since=since, until=until)
    if shell.json:
        return shell.done(report, "")
    shell.table(report["totals"], "project", "resource_type", "item", "resources", "unit_hours")


@app.command("export")
def export_usage(
    shell: Shell,
    file: Annotated[Path | None, Argument(help="Default: standard output.")] = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write CSV, with a row for each span during which a project held a resource."""
    if shell.json and file is None:
        raise FalseworkError("With --json, name a file for the CSV.")
    # Read whole first, so that a lost connection cannot leave a short bill behind.
    csv = shell.api.request("GET", "usage", "export", params={"since": since, "until": until})
    if file is None:
        sys.stdout.buffer.write(csv.content)
    else:
        file.write_bytes(csv.content)
        shell.done({"file": str(file)}, f"Wrote {file}.")
