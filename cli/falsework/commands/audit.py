from itertools import islice
from typing import Annotated

from typer import Option

from falsework.client import given
from falsework.shell import Noun, Shell

app = Noun("audit", "Who asked for which change, and how it ended. For admins.")


@app.command("list")
def list_entries(
    shell: Shell,
    actor: str | None = None,
    operation: Annotated[str | None, Option(help="Such as delete_instance.")] = None,
    resource: Annotated[str | None, Option(metavar="ID")] = None,
    since: str | None = None,
    until: str | None = None,
    limit: Annotated[int, Option(min=1)] = 100,
) -> None:
    """List entries, newest first."""
    where = given(actor=actor, operation=operation, resource_id=resource, since=since, until=until)
    entries = islice(shell.api.list("audit-entries", **where), limit)
    outcome = ("outcome", lambda entry: entry["code"] or "ok")
    shell.table(entries, "created_at", "actor", "address", "operation", "resource_name", outcome)
