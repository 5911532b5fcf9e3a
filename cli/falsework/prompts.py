"""Secrets are never arguments, which other users and the shell's history could read."""

import sys

import typer

from falsework.errors import FalseworkError


def secret(label: str, *, twice: bool = False) -> str:
    """Asks at a terminal, and else takes the next line of standard input."""
    if sys.stdin.isatty():
        return str(typer.prompt(label, hide_input=True, confirmation_prompt=twice, err=True))
    if line := sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n"):
        return line
    raise FalseworkError(f"Standard input has no line with the {label.lower()}.")
