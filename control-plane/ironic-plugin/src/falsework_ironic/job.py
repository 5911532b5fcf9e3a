"""What the control plane asks of a node, and what the plug-in notes in return.

The request is `instance_info.falsework`. The notes are `driver_internal_info.falsework`.
"""

import re
from dataclasses import dataclass, field
from typing import Any, Self

from ironic.common import exception
from ironic.objects.node import Node

from falsework_ironic.sealing import unseal

VERSION = 1
_HEX_256 = re.compile(r"[0-9a-f]{64}")


@dataclass(frozen=True)
class Job:
    """One boot of the VMM, or of a view's kernel in its place."""

    id: str
    key: str
    token: str = field(repr=False)
    running: bool
    """The VMM already runs, and only Ironic's view of it is to be mended."""
    has_os: bool
    """The disk holds an OS that must go on booting, so the boot mode may not change."""
    view: bool = False
    """It has no key and no token: falsework-boot knows the node by its MAC."""

    @classmethod
    def of(cls, node: Node) -> Self:
        request = node.instance_info.get("falsework")
        if not isinstance(request, dict) or request.get("version") != VERSION:
            raise exception.MissingParameterValue(
                f"instance_info.falsework is not a version {VERSION} request."
            )
        if request.get("view"):
            return cls(str(request.get("job")), "", "", running=True, has_os=False, view=True)
        key, token = str(request.get("key")), unseal(str(request.get("token")))
        if not (_HEX_256.fullmatch(key) and _HEX_256.fullmatch(token)):
            raise exception.InvalidParameterValue("The key and the token must be 64 hex digits.")
        running, has_os = (bool(request.get(flag)) for flag in ("running", "has_os"))
        return cls(str(request.get("job")), key, token, running, has_os)

    def arguments(self, separator: str = " ") -> str:
        return f"key={self.key}{separator}token={self.token}"


def notes(node: Node) -> dict[str, Any]:
    return dict(node.driver_internal_info.get("falsework", {}))


def note(node: Node, **facts: object) -> None:
    node.set_driver_internal_info("falsework", notes(node) | facts | {"version": VERSION})
    node.save()


def redact(text: str) -> str:
    """Removes tokens, which a BMC may quote when it refuses a boot URL."""
    return _HEX_256.sub("***", text)
