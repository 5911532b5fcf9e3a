"""A network service's rules, as people type them: `allow in tcp 80-89 192.0.2.0/24`."""

import re

from falsework.client import Json, given
from falsework.errors import FalseworkError

FORM = "allow|deny in|out [tcp|udp] [PORT[-PORT]] [CIDR]"
_RULE = re.compile(
    r"(allow|deny) (in|out)(?: (tcp|udp|any))?(?: (\d{1,5})(?:-(\d{1,5}))?)?(?: (\S*[.:]\S+))?",
    re.ASCII,
)


def parse(text: str) -> Json:
    if not (match := _RULE.fullmatch(" ".join(text.lower().split()))):
        raise FalseworkError(f"{text!r} is not a rule. Write {FORM}.")
    action, direction, protocol, first, last, peer = match.groups()
    ports = {"first_port": int(first), "last_port": int(last or first)} if first else {}
    return given(action=action, direction=direction, protocol=protocol, peer=peer, **ports)
