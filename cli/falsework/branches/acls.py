"""The commands for the three kinds of ACL. Each shows one, or first replaces it."""

from typing import Annotated

from typer import Argument, Option

from falsework.branches import places
from falsework.branches.options import At, Branch, OldFile
from falsework.client import Json
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell

app = Noun()

Grants = Annotated[
    list[str] | None,
    Argument(
        metavar="[WHO=RIGHTS]...",
        help="The whole new ACL. WHO is user:NAME, project:NAME or everyone.",
    ),
]
Nobody = Annotated[bool, Option("--nobody", help="Set an ACL that grants nothing.")]


def _wish(grants: list[str] | None, nobody: bool, inherit: bool = False) -> Json | None:
    if bool(grants) + nobody + inherit > 1:
        raise FalseworkError("Give the new ACL in one way only.")
    if not (grants or nobody):
        return {"acl": None} if inherit else None
    acl = []
    for grant in grants or []:
        principal, equals, rights = grant.rpartition("=")
        if not equals:
            raise FalseworkError(f"{grant!r} is not WHO=RIGHTS, like user:terry=r.")
        acl.append({"principal": principal, "rights": rights})
    return {"acl": acl}


def _run(shell: Shell, branch: str, route: str, wish: Json | None, **query: str | None) -> None:
    path = ("branches", branch, route)
    reply = shell.api.put(*path, json=wish, **query) if wish else shell.api.get(*path, **query)
    if shell.json:
        shell.done(reply, "")
    elif reply["acl"] is None:
        shell.done(reply, "It has no ACL of its own.")
    else:
        shell.table(reply["acl"], "principal", "rights")


@app.command("acl")
def branch_acl(shell: Shell, branch: Branch, grants: Grants = None, nobody: Nobody = False) -> None:
    """Show or set a branch's ACL: n (newest), w (write), o (old), c (change)."""
    _run(shell, branch, "acl", _wish(grants, nobody))


@app.command("file-acl")
def file_acl(
    shell: Shell,
    file: OldFile,
    grants: Grants = None,
    nobody: Nobody = False,
    inherit: Annotated[bool, Option("--inherit", help="Remove the file's own ACL.")] = False,
    at: At = None,
) -> None:
    """Show or set a file's or a directory's ACL: r (read), w (write), c (change)."""
    place, wish = places.parse(file, at, needs_path=True), _wish(grants, nobody, inherit)
    if wish and place.at:
        raise FalseworkError("An old version keeps its file ACL. Use version-acl to close it.")
    _run(shell, place.branch, "file-acl", wish, path=place.path, at=place.at)


@app.command("version-acl")
def version_acl(
    shell: Shell, file: OldFile, grants: Grants = None, nobody: Nobody = False, at: At = None
) -> None:
    """Show or set the ACL of one version of a file, in all forks: r (read), c (change)."""
    place = places.parse(file, at, needs_path=True)
    _run(shell, place.branch, "version-acl", _wish(grants, nobody), path=place.path, at=place.at)
