"""The `falsework` command. Every module in `falsework.commands` is one of its nouns."""

import importlib
import pkgutil
import sys

from falsework import commands
from falsework.shell import Noun


def app(first_word: str = "") -> Noun:
    """With only the noun that is asked for, if there is one: loading all doubles the start."""
    modules = [found.name for found in pkgutil.iter_modules(commands.__path__)]
    likely = (_noun(module) for module in modules if module == first_word.replace("-", "_"))
    asked = [noun for noun in likely if noun.info.name == first_word]
    top = Noun("falsework", "Run servers on bare metal.")
    for noun in asked or map(_noun, modules):
        top.add_typer(noun)
    return top


def _noun(module: str) -> Noun:
    noun: Noun = importlib.import_module(f"{commands.__name__}.{module}").app
    return noun


def main() -> None:
    app(*sys.argv[1:2])()
