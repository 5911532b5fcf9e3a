"""Reads FALSEWORK_* variables. A bad value stops the program with the variable's name."""

import os
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

PREFIX = "FALSEWORK_"


def text(name: str, default: str = "") -> str:
    """The variable's value, or the content of the file that `<variable>_FILE` names."""
    if file := os.environ.get(f"{PREFIX}{name}_FILE"):
        try:
            return Path(file).read_text().rstrip("\n")
        except OSError as error:
            raise ImproperlyConfigured(f"{PREFIX}{name}_FILE cannot be read: {error}") from None
    return os.environ.get(PREFIX + name) or default


def integer(name: str, default: int) -> int:
    value = text(name, str(default))
    if not (value.isascii() and value.isdigit()):
        raise ImproperlyConfigured(f"{PREFIX}{name} must be a whole number, not {value!r}.")
    return int(value)


def flag(name: str, default: bool = False) -> bool:
    value = text(name, str(default)).lower()
    if value not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ImproperlyConfigured(f"{PREFIX}{name} must be true or false, not {value!r}.")
    return value in ("1", "true", "yes", "on")


def choice(name: str, *choices: str) -> str:
    """The first choice is the default."""
    value = text(name, choices[0]).lower()
    if value not in choices:
        raise ImproperlyConfigured(f"{PREFIX}{name} must be one of {', '.join(choices)}.")
    return value


def items(name: str, default: str = "") -> list[str]:
    """A comma-separated list."""
    return [item.strip() for item in text(name, default).split(",") if item.strip()]
