"""Counts a node's exits from its guest to a hypervisor, by the emulator's own log."""

import time

from falsework_lab.node.hardware import Node
from falsework_lab.node.qmp import Monitor


def count(node: Node, seconds: float) -> int:
    """QEMU logs each exit along with the code that it translates."""
    log = node.folder / "exits.log"
    log.unlink(missing_ok=True)
    with Monitor(node.qmp_socket) as monitor:
        monitor.human(f'logfile "{log}"')
        monitor.human("log in_asm")
        time.sleep(seconds)
        monitor.human("log none")
    with log.open("rb") as lines:
        return sum(line.startswith(b"vmexit(") for line in lines)
