"""The IPMI side of the nodes' BMCs: pyghmi's server, with serial-over-LAN."""

import contextlib
import socket
import sys
import time
from pathlib import Path
from typing import Any

from pyghmi.ipmi.bmc import Bmc
from pyghmi.ipmi.private.session import Session

from falsework_lab import control
from falsework_lab.data_centre import DataCentre
from falsework_lab.node.hardware import BMC_USERNAME, Node
from falsework_lab.plan import Plan

BUSY_TICK_SECONDS = 0.03
IDLE_TICK_SECONDS = 1.0
SOL_PAYLOAD_BYTES = 200

# The boot flags, IPMI 2.0, table 28-14.
BOOT_FLAGS = 5
VALID, PERSISTENT, UEFI = 0x80, 0x40, 0x20
TARGETS = {0x00: "None", 0x04: "Pxe", 0x08: "Hdd", 0x14: "Cd"}
TARGET_BITS = 0x3C


class NodeBmc(Bmc):  # type: ignore[misc]
    def __init__(self, centre: DataCentre, node: Node, password: str) -> None:
        super().__init__({BMC_USERNAME: password}, port=node.ipmi_port, address="::ffff:127.0.0.1")
        self._centre, self._node = centre, node
        self._serial: socket.socket | None = None

    def get_power_state(self) -> int:
        return int(self._centre.is_on(self._node.name))

    def power_on(self) -> None:
        self._centre.power(self._node.name, "on")

    def power_off(self) -> None:
        self._centre.power(self._node.name, "off")

    def power_reset(self) -> None:
        self._centre.power(self._node.name, "cycle")

    def power_shutdown(self) -> None:
        self._centre.power(self._node.name, "button")

    def set_system_boot_options(self, request: Any, session: Any) -> None:
        """pyghmi keeps only the device, and forgets for how long and in which mode."""
        if request["data"][0] == BOOT_FLAGS:
            flags, device = request["data"][1:3]
            changes = {
                "target": TARGETS[device & TARGET_BITS],
                "enabled": "Continuous" if flags & PERSISTENT else "Once",
                "mode": "UEFI" if flags & UEFI else "Legacy",
            }
            override = self._centre.override(self._node.name).model_copy(update=changes)
            self._centre.set_override(self._node.name, override)
        session.send_ipmi_response()

    def get_system_boot_options(self, request: Any, session: Any) -> None:
        override = self._centre.override(self._node.name)
        flags = {"Disabled": 0, "Once": VALID, "Continuous": VALID | PERSISTENT}[override.enabled]
        flags |= UEFI if override.mode == "UEFI" else 0
        device = next((bits for bits, name in TARGETS.items() if name == override.target), 0)
        session.send_ipmi_response(data=[1, BOOT_FLAGS, flags, device, 0, 0, 0])

    def is_active(self) -> bool:
        """A BMC offers serial-over-LAN while its server is off, too."""
        return True

    def activate_payload(self, request: Any, session: Any) -> None:
        """A real BMC would have timed out the session of a client that was killed."""
        self.activated = False
        super().activate_payload(request, session)

    def iohandler(self, keys: bytes) -> None:
        if self._serial and isinstance(keys, bytes):
            with contextlib.suppress(OSError):
                self._serial.sendall(keys)

    def pass_output(self) -> bool:
        """Sends what the node has printed, and says whether there may be more at once."""
        try:
            if self.activated and not self.sol.broken:
                if self._serial is None:
                    self._serial = socket.socket(socket.AF_UNIX)
                    self._serial.setblocking(False)
                    self._serial.connect(str(self._node.console_socket))
                if data := self._serial.recv(SOL_PAYLOAD_BYTES):
                    self.sol.send_data(data)
                    return True
        except BlockingIOError:
            return False
        except OSError:
            pass  # The node is off.
        # QEMU would stall its guest for a client that does not read.
        if self._serial:
            self._serial.close()
            self._serial = None
        return False


def serve(plan: Plan) -> None:
    centre = control.connect(plan)
    bmcs: dict[str, NodeBmc] = {}
    while True:
        for node in centre.nodes():
            if node.hardware.has_ipmi and node.name not in bmcs:
                bmcs[node.name] = NodeBmc(centre, node, plan.bmc_password)
        if not bmcs:
            time.sleep(IDLE_TICK_SECONDS)
        look_again_at = time.monotonic() + IDLE_TICK_SECONDS
        while bmcs and time.monotonic() < look_again_at:
            has_more = [bmc.pass_output() for bmc in bmcs.values()]
            tick = (
                BUSY_TICK_SECONDS
                if any(bmc.activated for bmc in bmcs.values())
                else IDLE_TICK_SECONDS
            )
            Session.wait_for_rsp(0 if any(has_more) else tick)


if __name__ == "__main__":
    serve(Plan.load(Path(sys.argv[1])))
