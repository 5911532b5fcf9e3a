import re
from enum import StrEnum
from typing import Annotated

from typer import Option

from falsework.client import given
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell
from falsework.text import cell

app = Noun("token", "API tokens, for scripts and tools.")

UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400}


class Role(StrEnum):
    VIEWER = "viewer"
    MEMBER = "member"
    ADMIN = "admin"
    OPERATOR = "operator"


@app.command("create")
def create_token(
    shell: Shell,
    role: Role = Role.MEMBER,
    name: str | None = None,
    expires: Annotated[str, Option(help="Such as 30m, 12h, 1y, or never.")] = "90d",
    user: Annotated[str | None, Option(help="Whom it acts as. For operators.")] = None,
) -> None:
    """Create a token for the project, and print it. It is shown only this once."""
    body = given(role=role, name=name, user=user) | {"expires_in_seconds": _seconds(expires)}
    token = shell.api.post("tokens", json=body)
    if not shell.json:
        end = cell(token["expires_at"] or "never", "expires_at")
        shell.say(f"Created token {token['name']}. Expires: {end}.")
    shell.done(token, token["token"])


@app.command("list")
def list_tokens(shell: Shell, user: str | None = None) -> None:
    """List your tokens; for an admin, all of the project's."""
    tokens = shell.api.list("tokens", user=user)
    shell.table(tokens, "name", "user", "project", "role", "expires_at", "last_used_at", "id")


@app.command("show")
def show_token(shell: Shell, name: str) -> None:
    """Show a token, without its secret."""
    shell.show(shell.api.get("tokens", name))


@app.command("revoke")
def revoke_token(
    shell: Shell,
    name: str,
    keep_mounts: Annotated[bool, Option("--keep-mounts", help="Let its mounts go on.")] = False,
    keep_tokens: Annotated[bool, Option("--keep-tokens", help="Let its tokens go on.")] = False,
) -> None:
    """Make a token, and the tokens and mounts that it made, stop working at once."""
    shell.api.delete(
        "tokens", name, keep_mounts=keep_mounts or None, keep_tokens=keep_tokens or None
    )
    shell.done(None, f"Revoked token {name}.")


def _seconds(text: str) -> int | None:
    if text == "never":
        return None
    if not (match := re.fullmatch(r"([0-9]{1,10})([smhdwy])", text)):
        raise FalseworkError(f"--expires takes a time such as 12h or 90d, or never; not {text!r}.")
    return int(match[1]) * UNIT_SECONDS[match[2]]
