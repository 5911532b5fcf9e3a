"""The store's file trees, as functions. What it refuses becomes the API's own problem."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, Field

from falsework_control.frame.problems import Conflict, Forbidden, Invalid, NotFound, Problem
from falsework_control.images import store

Json = dict[str, Any]

REQUEST_SECONDS = 110
ADOPTING_SECONDS = 540
"""A host waits for ten minutes."""
MOST_ROOTS = 200

_PROBLEMS: dict[str, type[Problem]] = {
    "forbidden": Forbidden,
    "no-such-file": NotFound,
    **dict.fromkeys(("exists", "not-a-directory", "is-a-directory", "not-empty"), Conflict),
    **dict.fromkeys(("no-space", "incomplete-tree"), Conflict),
}


class Actor(BaseModel):
    """Whom the store checks file ACLs and version ACLs against."""

    id: str
    principals: list[str]
    revoked: list[str]
    unrestricted: bool


class Outcome(BaseModel):
    root: str
    files: int
    size_bytes: int = Field(validation_alias="bytes")
    conflict_count: int = 0
    conflicts: list[Json] = []


def empty(actor: Actor) -> Outcome:
    return Outcome(**_ask(actor, ""))


def stat(actor: Actor, root: str, path: str) -> Json:
    return _ask(actor, f"/{root}/stat", path=path)


def entries(
    actor: Actor, root: str, path: str, after: str | None, limit: int
) -> tuple[list[Json], str | None]:
    page = _ask(actor, f"/{root}/list", path=path, after=after, limit=limit)
    return page["entries"], page["next"]


def diff(
    actor: Actor, before: str, root: str, path: str, after: str | None, limit: int
) -> tuple[list[Json], str | None]:
    page = _ask(actor, f"/{root}/diff", {"from": before}, path=path, after=after, limit=limit)
    return page["changes"], page["next"]


def history(actor: Actor, roots: Sequence[str], path: str) -> list[Json | None]:
    return list(_ask(actor, "/history", path=path, roots=roots)["entries"])


def search(actor: Actor, root: str, query: Json, limit: int) -> tuple[list[Json], bool]:
    """The matches, and whether there may be more."""
    found = _ask(actor, f"/{root}/search", query=query, limit=limit)
    return found["entries"], found["truncated"]


def read(
    actor: Actor, root: str, path: str, offset: int, length: int | None
) -> tuple[str | None, Iterator[bytes]]:
    body = {"actor": actor.model_dump(), "path": path, "offset": offset, "length": length}
    with translated():
        return store.stream_trees(f"/{root}/read", body)


def export(actor: Actor, root: str, path: str) -> tuple[str | None, Iterator[bytes]]:
    with translated():
        return store.stream_trees(f"/{root}/export", {"actor": actor.model_dump(), "path": path})


def edit(actor: Actor, root: str, edits: list[Json], seconds: float = REQUEST_SECONDS) -> Outcome:
    return Outcome(**_ask(actor, f"/{root}/edit", seconds=seconds, edits=edits))


def merge(actor: Actor, base: str, ours: str, theirs: str, label: str | None) -> Outcome:
    """Their side of a conflict is saved under the label. Without one, it replaces ours."""
    return Outcome(**_ask(actor, f"/{ours}/merge", base=base, theirs=theirs, label=label))


def restore(actor: Actor, root: str, older: str, path: str) -> Outcome:
    return Outcome(**_ask(actor, f"/{root}/restore", {"from": older}, path=path))


def adopt(actor: Actor, base: str, root: str) -> tuple[Outcome, int]:
    """Checks that a host manager has sent all of a tree, and gives its bytes beyond `base` too."""
    answer = _ask(actor, f"/{root}/adopt", seconds=ADOPTING_SECONDS, base=base)
    return Outcome(**answer), answer.get("sent_bytes", 0)


def _ask(
    actor: Actor,
    route: str,
    body: Json | None = None,
    *,
    seconds: float = REQUEST_SECONDS,
    **more: Any,
) -> Json:
    with translated():
        whole = {"actor": actor.model_dump(), **(body or {}), **more}
        return dict(json.loads(store.ask_trees(route, whole, seconds)))


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except store.StoreRefusalError as refusal:
        cause = str(refusal).replace("\0", "\ufffd").removesuffix(".")
        if refusal.code == "not-found":
            # Its own words would name a root.
            raise Conflict("The image store no longer has that.", code="not-in-store") from None
        kind = _PROBLEMS.get(refusal.code, Invalid)
        code = None if refusal.code == "bad-request" else refusal.code
        raise kind(f"{cause[:1].upper()}{cause[1:]}.", code=code) from None
