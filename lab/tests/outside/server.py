"""One instance on its node."""

import contextlib
import re
from dataclasses import dataclass

from falsework_lab.lab import Lab
from falsework_lab.node.hardware import Node
from falsework_lab.node.qmp import Monitor
from falsework_lab.shell import GuestGone, Shell
from falsework_lab.waiting import wait_for
from outside.disks import RawDisk

# For each wait. A quiet machine needs a twentieth of it for `tiny`.
DEADLINE = 600
EFER_SVME = 1 << 12


@dataclass(frozen=True)
class Server:
    lab: Lab
    node: Node
    name: str
    image: RawDisk

    @property
    def disk(self):
        return RawDisk(self.node.disk_file())

    @property
    def record(self):
        """The instance, as the API shows it now."""
        return self.lab.instance(self.name)

    @property
    def console(self):
        """All that the node has printed on its serial port."""
        return self.node.serial_log.read_text(errors="replace")

    def wait_for(self, what, look):
        """Waits until `look` is true of the record, which it returns. A failure ends the wait."""

        def reached():
            record = self.record
            if look(record):
                return record
            assert record["state"] != "failed", record["error"]
            return None

        return wait_for(f"{self.name} {what}", reached, DEADLINE, interval=1)

    def wait_until(self, goal):
        """Waits for a state or a phase."""
        return self.wait_for(f"to be {goal}", lambda it: goal in (it["state"], it["phase"]))

    def sh(self, command):
        """Waits for the guest, and returns the output of a command that must succeed."""
        result = Shell(self.node.shell_socket).capture(command, DEADLINE)
        assert result.status == 0, f"{command}: {(result.stdout + result.stderr).decode()}"
        return result.stdout.decode().strip()

    def boot_id(self):
        return self.sh("cat /proc/sys/kernel/random/boot_id")

    def release_fill(self):
        self.lab.falsework("instance", "update", self.name, "--fill-rate", "unlimited")

    def ask_qemu(self, command):
        with Monitor(self.node.qmp_socket) as monitor:
            return monitor.human(command)

    def memory(self, span=None):
        """As the emulator has it. Without a span, all of it."""
        span, file = span or range(self.node.hardware.memory_mib << 20), self.node.folder / "memory"
        self.ask_qemu(f'pmemsave {span.start} {len(span)} "{file}"')
        content = file.read_bytes()
        file.unlink()
        return content

    def reserved_memory(self):
        """The reserved ranges of the guest's memory map."""
        ranges = re.findall(r"^(\w+)-(\w+) : Reserved", self.sh("cat /proc/iomem"), re.MULTILINE)
        return [range(int(first, 16), int(last, 16) + 1) for first, last in ranges]

    def svm(self):
        """Whether SVM is on, for each CPU, by QEMU's monitor."""
        registers = re.findall(r"EFER=(\w+)", self.ask_qemu("info registers -a"))
        assert len(registers) == self.node.hardware.cpus
        return [bool(int(efer, 16) & EFER_SVME) for efer in registers]

    def wait_for_svm_off(self):
        """The VMM's last report is sent just before its last CPU leaves."""
        wait_for("SVM to be off", lambda: not any(self.svm()), DEADLINE, interval=1)

    def reboot(self):
        """Restarts from inside the guest. Returns when the old guest is gone."""
        centre = self.lab.centre
        began = centre.powered_on_at(self.node.name)
        with contextlib.suppress(GuestGone):
            self.sh("reboot")
        wait_for("the reboot", lambda: centre.powered_on_at(self.node.name) != began, DEADLINE)

    def power_off(self):
        """Shuts down through the product."""
        self.sh("true")
        self.lab.falsework("instance", "stop", self.name)
        self.wait_until("stopped")

    def falsework(self, verb, *options):
        return self.lab.falsework("instance", verb, self.name, *options)

    def kit(self, folder):
        """Takes a recovery kit, and returns its folder."""
        self.falsework("recovery-kit", "--output", folder)
        return folder

    def wait_for_boundary(self, share):
        """Waits until this share of the disk is converted, and returns the VMM's report."""

        def is_there(record):
            progress = (record["encryption"] or {}).get("progress")
            assert not record["conversion_error"], record["conversion_error"]
            return progress and progress["converted_bytes"] >= share * progress["total_bytes"]

        return self.wait_for(f"to be {share:.0%} converted", is_there)["encryption"]["progress"]

    def cut_power(self):
        self.lab.centre.power(self.node.name, "cycle")
