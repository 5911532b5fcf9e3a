"""The options that `node create` and `node update` share."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from falsework.client import Json
from falsework.errors import FalseworkError
from falsework.quantities import parse_size


class Boot(StrEnum):
    IPXE = "ipxe"
    HTTP = "http"
    VIRTUAL_MEDIA = "virtual-media"


ADDRESS_HELP = "https://HOST[/redfish/v1/Systems/ID], or ipmi://HOST[:PORT]."
MAC_HELP = "The NIC that it boots and streams by."

Authority = Annotated[
    Path | None, Option("--bmc-ca", help="A PEM file with the CA of the BMC's certificate.")
]
Pin = Annotated[
    str | None, Option("--bmc-certificate-sha256", help="Trust this one certificate only.")
]
Insecure = Annotated[
    bool | None, Option("--bmc-insecure/--bmc-secure", help="Accept any certificate.")
]
Console = Annotated[
    str | None, Option(help="ipmi://HOST[:PORT] of the serial console, if not the BMC's own.")
]
Group = Annotated[str | None, Option(help="The Ironic conductors that drive it; '' for none.")]
Tags = Annotated[list[str] | None, Option("--tag", help="Repeat for more; '' for none.")]
RootDisk = Annotated[
    list[str] | None,
    Option(metavar="HINT", help="serial=TEXT, wwn=HEX or size=480GB; repeat to narrow; or auto."),
]
Wait = Annotated[bool, Option("--wait", help="Return only when the work is done.")]
Timeout = Annotated[float | None, Option(min=0, metavar="SECONDS", help="Give up waiting.")]


def authority(file: Path | None) -> str | None:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file else None


def tags(given: list[str] | None) -> list[str] | None:
    return None if given is None else re.findall(r"[^\s,]+", " ".join(given))


def root_disk(hints: list[str] | None) -> Json | None:
    if hints is None:
        return None
    hint: Json = {}
    for key, _, value in (text.partition("=") for text in hints if text != "auto"):
        if key == "size":
            hint["size_bytes"] = parse_size(value)
        elif key in ("serial", "wwn"):
            hint[key] = value
        else:
            raise FalseworkError(f"{key!r} is not a root-disk hint: use serial=, wwn= or size=.")
    return hint


def bios_settings(pairs: list[str]) -> Json:
    """Redfish tells numbers and truth values from text. Quotation marks keep a value as text."""
    settings: Json = {}
    for name, equals, text in (pair.partition("=") for pair in pairs):
        if not equals:
            raise FalseworkError(f"{name!r} is not NAME=VALUE.")
        if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
            settings[name] = int(text)
        else:
            settings[name] = {"true": True, "false": False}.get(text, text.strip('"'))
    return settings
