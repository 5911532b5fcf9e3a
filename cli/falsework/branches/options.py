"""The arguments that the `branch` commands share."""

import re
from typing import Annotated

from typer import Argument, Option

from falsework.client import Json
from falsework.errors import FalseworkError

Branch = Annotated[str, Argument(help="A name or an id.")]
Versioned = Annotated[str, Argument(metavar="BRANCH[@N]")]
File = Annotated[str, Argument(metavar="BRANCH:PATH")]
OldFile = Annotated[str, Argument(metavar="BRANCH[@N]:PATH")]
Tree = Annotated[str, Argument(metavar="BRANCH[:PATH]")]
OldTree = Annotated[str, Argument(metavar="BRANCH[@N][:PATH]")]

At = Annotated[str | None, Option(help="A version's number, or a time (UTC unless it says).")]
Message = Annotated[str | None, Option("--message", "-m", help="Kept with the version.")]
Expect = Annotated[
    int | None, Option("--if-version", help="Fail unless this is the branch's newest version.")
]
KeepVersions = Annotated[int | None, Option(help="Keep the newest N versions.", metavar="N")]
KeepDays = Annotated[int | None, Option(help="Keep the last D days' versions.", metavar="D")]


def parse_mode(text: str) -> int:
    if not re.fullmatch(r"0?[0-7]{1,4}", text):
        raise FalseworkError(f"{text!r} is not a mode. Write it in octal, like 644 or 4755.")
    return int(text, 8)


def parse_owner(text: str) -> Json:
    match = re.fullmatch(r"(?P<uid>[0-9]{1,10})?(:(?P<gid>[0-9]{1,10}))?", text)
    if not (match and text):
        raise FalseworkError(f"{text!r} is not UID, UID:GID or :GID. A tree knows only numbers.")
    return {name: int(number) for name, number in match.groupdict().items() if number}
