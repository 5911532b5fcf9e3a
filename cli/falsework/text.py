"""Values as text for a terminal. Nothing that a user wrote may act as an escape sequence."""

import re
import unicodedata
from typing import Any

_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(\.\d+)?Z")
_BIDI_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def inert(text: str, keep: str = "") -> str:
    """Spells out control characters, except those in `keep`."""

    def acts(char: str) -> bool:
        control = unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") or char in _BIDI_CONTROLS
        return control and char not in keep

    return "".join(ascii(char)[1:-1] if acts(char) else char for char in text)


def size(count: float) -> str:
    """Bytes in binary units."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"


def cell(value: Any, key: str = "") -> str:
    """One line for a JSON value. Keys that end in `_bytes` or `_at` get their usual form."""
    match value:
        case None | "" | []:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int() if key.endswith("_bytes"):
            return size(value)
        case str() if key.endswith("_at") and (moment := _TIMESTAMP.fullmatch(value)):
            return f"{moment[1]} {moment[2]}Z"
        case list():
            return ", ".join(cell(item) for item in value)
        case dict():
            pairs = (f"{inert(name)}={cell(item, name)}" for name, item in value.items())
            return " ".join(pairs) or "-"
    return inert(str(value))
