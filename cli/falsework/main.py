"""The `falsework` command. Every module in `falsework.commands` is one of its nouns."""

import importlib
import pkgutil

from falsework import commands
from falsework.shell import Noun

app = Noun("falsework", "Run servers on bare metal.")

for found in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{found.name}").app)


def main() -> None:
    app()
