"""The `falsework` package, which Ansible must be able to do without until a task runs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

try:
    from falsework import config
    from falsework.client import Client
    from falsework.errors import FalseworkError
except ImportError:
    INSTALLED = False
else:
    INSTALLED = True

Json = dict[str, Any]


def connect(options: Mapping[str, Any]) -> Client:
    """The options come first, then the command's variables, then its config file."""
    settings = config.effective(options["api_url"])
    if "url" not in settings:
        raise FalseworkError("Give api_url, set FALSEWORK_URL, or run `falsework login`.")
    return Client(
        settings["url"],
        (options["api_token"] or settings.get("token", "")).strip(),
        project=options["project"] or settings.get("project"),
        ca_file=options["ca_file"] or settings.get("ca_file"),
    )
