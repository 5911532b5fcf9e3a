import json
from itertools import islice
from typing import Annotated

from typer import Option

from falsework import event_stream
from falsework.shell import Noun, Shell
from falsework.text import cell

app = Noun("event", "What happened to resources.")

COLUMNS = ("created_at", "type", "resource_name", "message")

Types = Annotated[list[str] | None, Option("--type", help="Such as instance.created or node.*.")]
Resource = Annotated[str | None, Option(metavar="ID", help="Only this resource's.")]


@app.command("list")
def list_events(
    shell: Shell,
    types: Types = None,
    resource: Resource = None,
    request: Annotated[str | None, Option(metavar="ID", help="Only what it caused.")] = None,
    since: str | None = None,
    until: str | None = None,
    limit: Annotated[int, Option(min=1)] = 100,
) -> None:
    """List events, newest first."""
    events = shell.api.list(
        "events", type=types, resource_id=resource, request_id=request, since=since, until=until
    )
    shell.table(islice(events, limit), *COLUMNS)


@app.command("follow")
def follow_events(
    shell: Shell,
    types: Types = None,
    resource: Resource = None,
    past: Annotated[bool, Option("--past", help="Begin with all that is kept.")] = False,
    limit: Annotated[int | None, Option(min=1, help="Stop after this many.")] = None,
) -> None:
    """Print events as they happen. With --json, one object a line."""
    after = 0 if past else None
    events = event_stream.follow(shell.api, shell.say, after, type=types, resource_id=resource)
    for event in islice(events, limit):
        line = "  ".join(cell(event[key], key) for key in COLUMNS)
        print(json.dumps(event) if shell.json else line, flush=True)
