"""What either reader makes of a file, and the names that its columns go by."""

import re
from dataclasses import dataclass, field

from falsework_control.nodes.inputs import MOST_NODES_AT_ONCE

REQUIRED = ("name", "bmc_address", "bmc_username", "bmc_password", "mac")

_ALIASES = {
    "name": "hostname node nodename server servername",
    "bmc_address": "bmc bmcip bmcipaddress bmcurl bmchost",
    "bmc_username": "bmcuser bmclogin username user",
    "bmc_password": "bmcpass password",
    "mac": "macaddress bootmac pxemac",
    "bmc_ca": "",
    "bmc_certificate_sha256": "",
    "bmc_insecure": "",
    "console_address": "",
    "boot_method": "",
    "zone": "availabilityzone",
    "rack": "",
    "conductor_group": "",
    "tags": "tag",
    "root_disk_serial": "",
    "root_disk_wwn": "",
    "root_disk_size": "rootdisksizebytes",
}
_EXACT = {column.replace("_", ""): column for column in _ALIASES}
_LOOSE = {alias: column for column, aliases in _ALIASES.items() for alias in aliases.split()}
COLUMNS = tuple(_ALIASES)


class FileError(Exception):
    """The file as a whole cannot be read."""


@dataclass
class Row:
    number: int
    cells: dict[str, str] = field(default_factory=dict)
    """By column. An empty cell is left out."""
    faults: dict[str, str] = field(default_factory=dict)


@dataclass
class NodeFile:
    unit: str
    """What a row's number counts: `row` or `line`."""
    rows: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, row: Row) -> None:
        if len(self.rows) == MOST_NODES_AT_ONCE:
            raise FileError(f"A file may list at most {MOST_NODES_AT_ONCE} nodes.")
        self.rows.append(row)


def columns_of(headings: list[str]) -> list[str | None]:
    """The column that each heading means. A column's own name beats another name for it."""
    keys = [re.sub(r"[\W_]", "", heading.casefold()) for heading in headings]
    exact = {_EXACT.get(key) for key in keys}
    return [
        _EXACT.get(key) or (None if _LOOSE.get(key) in exact else _LOOSE.get(key)) for key in keys
    ]
