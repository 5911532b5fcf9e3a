"""A node's power supply: it runs QEMU, and runs it again when the guest resets."""

import contextlib
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from falsework_lab.errors import LabError
from falsework_lab.node import bochs, firmware, qemu
from falsework_lab.node.firmware import Override
from falsework_lab.node.hardware import GIB, MIB, Node
from falsework_lab.node.qmp import Monitor
from falsework_lab.waiting import wait_for

# What an earlier tenant left behind: a blank disk is not a zeroed one.
STALE_DATA = b"stale data of an earlier tenant\n"
STALE_BYTES = GIB


@dataclass(frozen=True)
class _Run:
    process: subprocess.Popen[bytes]
    # Bochs has none: it has no power button, and resets by itself.
    monitor: Monitor | None


class Machine:
    """Safe to use from any thread."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.override = Override()
        # The virtual CD. A change is seen at the next start.
        self.medium: Path | None = None
        # By the monotonic clock, which all processes share.
        self.powered_on_at: float | None = None
        self._lock = threading.RLock()
        self._run: _Run | None = None
        self._tpm: subprocess.Popen[bytes] | None = None
        self._unplugged = False

        node.folder.mkdir(parents=True)
        node.serial_log.touch()
        node.tpm_state.mkdir()
        firmware.reset(node)
        for index, disk in enumerate(node.hardware.disks):
            _create_disk(node.disk_file(index), disk.size_bytes)

    @property
    def is_on(self) -> bool:
        with self._lock:
            return self._run is not None

    def power_on(self) -> None:
        with self._lock:
            if self._run or self._unplugged:
                return
            firmware.apply(self.node, self.override)
            self._run = self._start()
            if self.override.enabled == "Once":
                self.override = Override(mode=self.override.mode)
            self.powered_on_at = time.monotonic()
            threading.Thread(target=self._watch, args=(self._run,), daemon=True).start()

    def power_off(self) -> None:
        with self._lock:
            if self._run:
                self._run.process.kill()
                self._run.process.wait()
                self._run = None
            self._stop_tpm()

    def power_cycle(self) -> None:
        with self._lock:
            self.power_off()
            self.power_on()

    def press_power_button(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._run and self._run.monitor:
                self._run.monitor.send("system_powerdown")

    def unplug(self) -> None:
        """Switches the node off for good, whatever its BMC is told."""
        with self._lock:
            self._unplugged = True
            self.power_off()

    def _start_tpm(self) -> None:
        self._stop_tpm()
        self.node.tpm_socket.unlink(missing_ok=True)
        self._tpm = tpm = subprocess.Popen(qemu.tpm_command(self.node))

        def listens() -> bool:
            if tpm.poll() is not None:
                raise LabError(f"swtpm could not start for {self.node.name}. See supervisor.log.")
            return self.node.tpm_socket.exists()

        wait_for("the TPM to start", listens, interval=0.02)

    def _stop_tpm(self) -> None:
        if self._tpm:
            self._tpm.kill()
            self._tpm.wait()
            self._tpm = None

    def _start(self) -> _Run:
        if self.node.hardware.intel:
            return _Run(bochs.start(self.node, self.override), None)
        if self.node.hardware.tpm:
            self._start_tpm()
        log_file = self.node.folder / "qemu.log"
        with log_file.open("wb") as log:
            command = qemu.command(self.node, self.medium, firmware.bios_order(self.override))
            process = subprocess.Popen(command, stdout=log, stderr=log)

        def connect() -> Monitor | None:
            if process.poll() is not None:
                raise LabError(f"QEMU could not start {self.node.name}:\n{log_file.read_text()}")
            try:
                return Monitor(self.node.power_socket, timeout=None)
            except OSError:
                return None

        monitor = wait_for("QEMU to start", connect, interval=0.02)
        qemu.keep_cpus_on_one_core(self.node, monitor)
        monitor.send("cont")
        return _Run(process, monitor)

    def _watch(self, run: _Run) -> None:
        was_reset = False
        if run.monitor:
            with run.monitor, contextlib.suppress(OSError, ValueError):
                for message in run.monitor.messages():
                    if message.get("event") == "SHUTDOWN":
                        was_reset = message["data"]["reason"].endswith("reset")
        run.process.wait()
        with self._lock:
            if self._run is run:
                self._run = None
                if was_reset:
                    self.power_on()


def _create_disk(path: Path, size_bytes: int) -> None:
    block = STALE_DATA * (MIB // len(STALE_DATA))
    with path.open("wb") as disk:
        for _ in range(0, min(size_bytes, STALE_BYTES), MIB):
            disk.write(block)
        disk.truncate(size_bytes)
