"""Why something failed, and what to do about a deployment that did."""

from dataclasses import asdict, dataclass
from enum import Enum, auto
from typing import Any

MAX_NODES_TRIED = 3

_VMM_FAILURES = {
    "unsupported-hardware": "The VMM cannot run on this node",
    "wrong-disk": "The instance's disk is missing or has changed",
    "bad-orders": "The VMM could not follow its orders",
    "state-missing": "The disk has lost its record of how far it was filled or converted",
    "no-room": "The disk has no room for a journal",
    "disk-error": "The disk failed",
    "no-loader": "The image has no boot loader that the firmware can start",
    "firmware": "The node's firmware failed",
    "panic": "The VMM has failed, and the instance needs a forced reboot",
}
_AFTER_LOST_STATE = (
    " Nothing was written to the disk. Restart the instance to look again, or reinstall it, "
    "which discards what is there."
)
# These follow the image to any node.
_HOPELESS = {"bad-orders", "bad-partition-table", "no-loader", "table-full", "view-cannot-boot"}
# Until its OS has run, no tenant can cause these, so the node waits for an operator.
_NODE_IS_BROKEN = {"disk-error", "no-root-disk", "node-did-not-boot"}


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    detail: str = ""
    """For operators only, since it may name a BMC or a switch."""

    @classmethod
    def from_vmm(cls, code: str, cause: str) -> "Failure":
        cause = "".join(char if char.isprintable() else " " for char in cause[:500]).rstrip(". ")
        message = _VMM_FAILURES.get(code, "The VMM stopped") + (f": {cause}." if cause else ".")
        return cls(code, message + (_AFTER_LOST_STATE if code == "state-missing" else ""))

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def node_fault(self) -> str:
        """What to tell the operator about the node, if it should not be used again as it is."""
        return (self.detail or self.message) if self.code in _NODE_IS_BROKEN else ""


class Remedy(Enum):
    DEPLOY_DIRECTLY = auto()
    TRY_ANOTHER_NODE = auto()
    GIVE_UP = auto()


def remedy(failure: Failure, *, may_go_direct: bool, may_move: bool, nodes_tried: int) -> Remedy:
    """For a deployment that failed before its OS was started."""
    if failure.code == "unsupported-hardware" and may_go_direct:
        return Remedy.DEPLOY_DIRECTLY
    if may_move and nodes_tried < MAX_NODES_TRIED and failure.code not in _HOPELESS:
        return Remedy.TRY_ANOTHER_NODE
    return Remedy.GIVE_UP
