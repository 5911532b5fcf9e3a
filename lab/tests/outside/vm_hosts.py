"""A lab's VM hosts, as their root sees them."""

import contextlib
import os
import signal
from pathlib import Path

from falsework_lab import vm_hosts


def process(lab, host, lock):
    """The id of a host's process. Each has its lock for its standard input."""
    wanted = str(vm_hosts.run_folder(lab.plan, host) / lock)
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str((entry / "fd/0").readlink()) == wanted:
                return int(entry.name)
    raise AssertionError(f"Nothing holds {wanted}.")


def kill(lab, host, lock):
    os.kill(process(lab, host, lock), signal.SIGKILL)


def qemu_status(lab, host, machine):
    """The fields of /proc/PID/status."""
    keeper = process(lab, host, f"{machine}/lock")
    children = Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split()
    for child in children:
        lines = Path(f"/proc/{child}/status").read_text().splitlines()
        fields = {name: value.strip() for name, _, value in (it.partition(":") for it in lines)}
        if fields["Name"].startswith("qemu"):
            return fields
    raise AssertionError("The keeper has no QEMU.")


def kept(lab, host):
    """The volumes and machines whose files a host has."""
    return {path.name for path in lab.plan.state(host).glob("[mv]*es/*")}
