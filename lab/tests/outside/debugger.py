"""Makes a node's VMM fail, through the emulator's debugging stub."""

import re
import socket

from falsework_lab.node.qmp import Monitor
from falsework_lab.waiting import wait_for

# Among the registers, in hexadecimal digits.
RIP_AT = 16 * 16
UNMAPPED = 1 << 46


def derail_vmm(node):
    """Catches the only CPU in the VMM, which has a GDT of four entries, and sends it nowhere."""
    path = node.qmp_socket.with_suffix(".gdb")
    with Monitor(node.qmp_socket) as monitor, socket.socket(socket.AF_UNIX) as stub:

        def is_in_vmm():
            monitor.call("stop")
            is_there = re.search(r"GDT= +\w+ 0000001f", monitor.human("info registers"))
            if not is_there:
                monitor.call("cont")
            return is_there

        wait_for("the CPU to be in the VMM", is_in_vmm, interval=0.001)
        monitor.human(f"gdbserver unix:{path},server=on,wait=off")
        stub.settimeout(60)
        stub.connect(str(path))
        registers = _ask(stub, "g")
        rip = UNMAPPED.to_bytes(8, "little").hex()
        assert _ask(stub, f"G{registers[:RIP_AT]}{rip}") == "OK"
        assert _ask(stub, "D") == "OK"


def _ask(stub, command):
    stub.sendall(f"${command}#{sum(command.encode()) % 256:02x}".encode())
    heard = ""
    while not (answer := re.search(r"\$([^T][^#]*)#..", heard)):
        more = stub.recv(4096)
        assert more, "QEMU has ended."
        heard += more.decode()
    stub.sendall(b"+")
    return answer[1]
