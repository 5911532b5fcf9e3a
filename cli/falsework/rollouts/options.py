"""Gates and sizes of waves, as people type them."""

import re

from falsework.client import Json, given
from falsework.errors import FalseworkError

GATES = "tcp:PORT|http:PORT/PATH|call|none"


def gate(text: str) -> Json:
    match = re.fullmatch(r"(tcp|http|call|none)(?::([0-9]{1,5})?)?(/(?!/).*)?", text)
    if not match:
        raise FalseworkError(f"{text!r} is not a gate. Write {GATES.replace('|', ' or ')}.")
    return given(kind=match[1], port=match[2] and int(match[2]), path=match[3])


def wave_size(text: str) -> Json:
    match = re.fullmatch(r"([0-9]{1,9}) ?(%?)", text)
    if not match:
        raise FalseworkError(f"{text!r} is not a size of wave. Write one like 5 or 25%.")
    return {"wave_percent" if match[2] else "wave_size": int(match[1])}
