"""What a command works with: the API, and output for either people or programs."""

import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer
from rich.cells import cell_len
from rich.console import Console

from falsework import config
from falsework.client import Client, Json
from falsework.errors import FalseworkError
from falsework.text import cell, inert

Column = str | tuple[str, Callable[[Json], Any]]
"""A key, dotted to reach inside an object; or a heading and a function of the item."""


class Shell:
    """Results go to standard output, and everything else to standard error."""

    def __init__(self, *, json: bool, project: str | None) -> None:
        self.json = json
        self.project = project

    @functools.cached_property
    def api(self) -> Client:
        return config.connect(self.project)

    @functools.cached_property
    def console(self) -> Console:
        """Standard error, for progress bars. Pass users' text through `inert` first."""
        return Console(stderr=True, markup=False, emoji=False, highlight=False)

    def home(self) -> str:
        """The project that a command is about, chosen as the API would choose it."""
        if self.api.project:
            return self.api.project
        own = [project["name"] for project in self.api.get("caller")["projects"]]
        return str(own[0]) if len(own) == 1 else "default"

    def say(self, message: str) -> None:
        print(inert(message, keep="\n"), file=sys.stderr)

    def done(self, result: Any, message: str) -> None:
        """Ends an action: the API's object with --json, and else one line."""
        if self.json:
            print(json.dumps({} if result is None else result, indent=2))
        else:
            print(inert(message, keep="\n"))

    def show(self, item: Json) -> None:
        if self.json:
            return self.done(item, "")
        rows = []
        for key, value in item.items():
            several = isinstance(value, list) and value and isinstance(value[0], dict)
            for index, part in enumerate(value if several else [value]):
                rows.append(["" if index else inert(key), cell(part, key)])
        _print_aligned(rows)

    def table(self, items: Iterable[Json], *columns: Column) -> None:
        if self.json:
            return self.done(list(items), "")
        keys = [column if isinstance(column, str) else column[0] for column in columns]
        rows = [[_heading(key) for key in keys]]
        for item in items:
            values = (_pick(item, column) for column in columns)
            rows.append([cell(value, key) for key, value in zip(keys, values, strict=True)])
        _print_aligned(rows)


def _heading(key: str) -> str:
    word = key.rpartition(".")[2].removesuffix("_bytes").removesuffix("_at")
    return word.replace("_", " ").upper()


def _pick(item: Any, column: Column) -> Any:
    if not isinstance(column, str):
        return column[1](item)
    for key in column.split("."):
        item = None if item is None else item[key]
    return item


def _print_aligned(rows: list[list[str]]) -> None:
    """Never wraps or cuts a value, so that ids can be copied and lines can be piped."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (text + " " * (n - cell_len(text)) for text, n in zip(row, widths, strict=True))
        print("  ".join(cells).rstrip())


_PROJECT = Annotated[str | None, typer.Option("--project", help="The project to work in.")]
_JSON = Annotated[bool, typer.Option("--json", help="Print the API's object and nothing else.")]


class Noun(typer.Typer):
    """A group of commands. Each takes a `Shell` first, and gains --project and --json.

    The commands of a group without a name stand directly beneath `falsework`.
    """

    def __init__(self, name: str | None = None, help: str | None = None) -> None:
        super().__init__(
            name=name,
            help=help,
            no_args_is_help=True,
            rich_markup_mode=None,
            pretty_exceptions_enable=False,
        )

    def command(self, name: str | None = None, **options: Any) -> Callable[[Any], Any]:
        register = super().command(name, **options)

        def decorate(verb: Callable[..., None]) -> Callable[..., None]:
            register(_with_shell(verb))
            return verb

        return decorate


def _with_shell(verb: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(verb)
    def run(*, in_project: str | None, as_json: bool, **arguments: Any) -> None:
        shell = Shell(json=as_json, project=in_project)
        try:
            verb(shell, **arguments)
        except BrokenPipeError:
            raise
        except (FalseworkError, OSError) as error:
            shell.say(f"error: {error}")
            raise typer.Exit(1) from None

    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [
        *list(inspect.signature(verb, eval_str=True).parameters.values())[1:],
        inspect.Parameter("in_project", keyword, default=None, annotation=_PROJECT),
        inspect.Parameter("as_json", keyword, default=False, annotation=_JSON),
    ]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
