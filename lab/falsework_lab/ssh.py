"""SSH from the host into an instance, through the lab's network namespace."""

import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

from falsework_lab import programs
from falsework_lab.errors import LabError
from falsework_lab.lab import BOOT_TIMEOUT, Lab
from falsework_lab.waiting import wait_for

USER = "debian"
# The status of ssh itself failing, where any other is that of the remote command.
FAILED = 255


def key_file(lab: Lab) -> Path:
    """The lab's private key, made at first use. Its public half lies beside it, as `.pub`."""
    key = lab.plan.folder / "ssh" / "key"
    if not key.exists():
        key.parent.mkdir(mode=0o700, exist_ok=True)
        programs.run(
            "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "falsework-lab", "-f", key
        )
    return key


def command(lab: Lab, reference: str, user: str = USER) -> list[str]:
    """An `ssh` command line, to which a remote command may be added."""
    addresses = lab.instance(reference)["addresses"]
    if not addresses:
        raise LabError(f"The instance {reference} has no address.")
    address = addresses[0]["address"]
    target = "TCP6:[%h]" if ":" in address else "TCP4:%h"
    proxy = shlex.join(lab.inside(programs.find("socat"), "-", f"{target}:%p,connect-timeout=10"))
    options = {
        "ProxyCommand": proxy,
        "BatchMode": "yes",
        "IdentitiesOnly": "yes",
        # Each instance has a new host key, and nobody else is on the lab's networks.
        "StrictHostKeyChecking": "no",
        "UserKnownHostsFile": "/dev/null",
        "LogLevel": "ERROR",
    }
    return [
        *(programs.find("ssh"), "-F", "/dev/null", "-i", str(key_file(lab))),
        *(f"-o{name}={value}" for name, value in options.items()),
        f"{user}@{address}",
    ]


def wait(lab: Lab, reference: str, meanwhile: Callable[[], None] = lambda: None) -> None:
    """Returns once a login succeeds."""
    log_in = [*command(lab, reference), "true"]

    def succeeds() -> bool:
        meanwhile()
        done = subprocess.run(log_in, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return done.returncode == 0

    wait_for(f"SSH on {reference}", succeeds, BOOT_TIMEOUT, interval=2)
