"""Sizes as people type them."""

import re
from decimal import Decimal

from falsework.errors import FalseworkError

_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,9})?) ?(?:([KMGTP])(iB|i|B)?|B)?", re.IGNORECASE | re.ASCII)


def parse_size(text: str) -> int:
    """Bytes. G and GiB are powers of 1,024, and GB is a power of 1,000, as with `truncate`."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        raise FalseworkError(f"{text!r} is not a size. Write one like 512MiB, 64G or 1.92TB.")
    number, prefix, suffix = match.groups("")
    base: int = 1000 if suffix.upper() == "B" else 1024
    power = "KMGTP".index(prefix.upper()) + 1 if prefix else 0
    return int(Decimal(number) * base**power)


def parse_rate(text: str) -> int | None:
    """Bytes in a second, or None for `unlimited`."""
    return None if text == "unlimited" else parse_size(text.removesuffix("/s"))
