"""Where the API is and who calls it: FALSEWORK_* variables, and beneath them a config file."""

import json
import os
import tempfile
import tomllib
from pathlib import Path

from falsework.client import Client, root_of
from falsework.errors import FalseworkError

VERSION = 1
KEYS = ("url", "token", "project", "ca_file")


def path() -> Path:
    if named := os.environ.get("FALSEWORK_CONFIG"):
        return Path(named)
    home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(home, "falsework", "config.toml")


def read() -> dict[str, str]:
    try:
        stored = tomllib.loads(path().read_text("utf-8-sig"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise FalseworkError(f"{path()} cannot be read: {error}") from None
    if stored.pop("version", VERSION) != VERSION:
        raise FalseworkError(f"{path()} was written by a newer falsework.")
    for key, value in stored.items():
        if key not in KEYS or not isinstance(value, str):
            raise FalseworkError(f"{path()}: {key} must be one of {', '.join(KEYS)}, and text.")
    return stored


def write(values: dict[str, str]) -> None:
    """Replaces the file at once, readable by its owner alone."""
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items()]
    path().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", dir=path().parent, delete=False
    ) as file:
        file.writelines([f"version = {VERSION}\n", *lines])
    Path(file.name).replace(path())


def stored_for(url: str) -> dict[str, str]:
    """What the file says about this server. Another server's token must never reach it."""
    stored = read()
    return stored if root_of(stored.get("url", "")) == root_of(url) else {"url": url}


def effective(url: str | None = None) -> dict[str, str]:
    variables = {key: os.environ.get(f"FALSEWORK_{key.upper()}", "").strip() for key in KEYS}
    url = variables["url"] = url or variables["url"]
    stored = stored_for(url) if url else read()
    return stored | {key: value for key, value in variables.items() if value}


def connect(project: str | None = None) -> Client:
    values = effective()
    if "url" not in values:
        raise FalseworkError("Set FALSEWORK_URL and FALSEWORK_TOKEN, or run `falsework login`.")
    return Client(
        values["url"],
        values.get("token", ""),
        project=project or values.get("project"),
        ca_file=values.get("ca_file"),
    )
