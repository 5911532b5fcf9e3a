import re
from typing import Annotated

from typer import Argument

from falsework.client import Json
from falsework.errors import FalseworkError
from falsework.shell import Noun, Shell
from falsework.text import cell

app = Noun("quota", "Limits on what a project may hold.")


@app.command("show")
def show_quotas(shell: Shell) -> None:
    """Show the project's limits, and how much of each is in use."""
    _print(shell, shell.api.get("projects", shell.home(), "quotas"))


@app.command("set")
def set_quotas(
    shell: Shell, limits: Annotated[list[str], Argument(metavar="NAME=NUMBER|unlimited...")]
) -> None:
    """Change limits. For operators."""
    body = {"limits": dict(map(_limit, limits))}
    _print(shell, shell.api.patch("projects", shell.home(), "quotas", json=body))


def _limit(text: str) -> tuple[str, int | None]:
    if not (match := re.fullmatch(r"([\w-]+)=(?:([0-9]{1,18})|unlimited)", text)):
        raise FalseworkError(f"{text!r} is neither NAME=NUMBER nor NAME=unlimited.")
    return match[1].replace("-", "_"), int(match[2]) if match[2] else None


def _print(shell: Shell, report: Json) -> None:
    def limit(quota: Json) -> str:
        return "unlimited" if quota["limit"] is None else cell(quota["limit"], quota["name"])

    if shell.json:
        return shell.done(report, "")
    used = ("used", lambda quota: cell(quota["used"], quota["name"]))
    shell.table(report["quotas"], "name", used, ("limit", limit))
