"""What `make lab` shows: Debian is streamed onto a blank node, and the user logs in to it."""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from rich.console import Console

from falsework_lab import images, programs, ssh
from falsework_lab.errors import LabError
from falsework_lab.lab import Lab, is_up
from falsework_lab.node.hardware import Hardware

NAME = "demo"
IMAGE = "debian"
KEY = "lab"


def stream_debian(folder: Path, console: Console) -> None:
    """Skips each step that an earlier run has taken."""
    with console.status("Building Debian's image from its packages. Later runs reuse it."):
        image = images.image(IMAGE)
    with console.status("Starting the lab") as status:
        lab = (
            Lab(folder)
            if is_up(folder)
            else Lab.up(folder, [Hardware(serial_over_lan=True)], report=status.update)
        )

    def lacks(kind: str, name: str) -> bool:
        return all(record["name"] != name for record in lab.api.list(kind))

    def falsework(*arguments: str) -> None:
        console.print(f"$ {shlex.join(['falsework', *arguments])}", style="bold")
        command = [programs.find("falsework"), *arguments]
        if subprocess.run(command, env=lab.client_environment, check=False).returncode != 0:
            raise LabError(f"The lab is still up, and its logs are in {folder / 'logs'}.")

    if lacks("images", IMAGE):
        falsework("image", "import", str(image), "--name", IMAGE)
    if lacks("ssh-keys", KEY):
        public_key = Path(f"{ssh.key_file(lab)}.pub").read_text()
        lab.api.post("ssh-keys", json={"name": KEY, "public_key": public_key})
    if lacks("instances", NAME):
        falsework("instance", "create", NAME, "--image", IMAGE)
    falsework("instance", "wait", NAME, "--until", "running")
    with console.status("Debian is booting") as status:
        ssh.wait(lab, NAME, lambda: status.update(f"Debian is booting. {_progress(lab)}"))

    uptime = time.monotonic() - (lab.centre.powered_on_at(lab.node_of(NAME).name) or 0)
    console.print(f"\nDebian answers SSH, {uptime:.0f} s after power-on. {_progress(lab)}")
    console.print(_directions(lab))
    log_in = ssh.command(lab, NAME)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        log_in.append('. /etc/os-release; echo "Logged in to $(hostname) by SSH: $PRETTY_NAME"')
    # The status of a user's last command is not the demonstration's.
    if subprocess.run(log_in, check=False).returncode == ssh.FAILED:
        raise LabError("The SSH session failed. `falsework-lab ssh demo` starts another.")


def _progress(lab: Lab) -> str:
    instance = lab.instance(NAME)
    if instance["state"] == "failed":
        raise LabError(f"{NAME} has failed: {instance['error']['message']}")
    if instance["phase"] == "bare-metal" or not (progress := instance["progress"]):
        return "It runs on bare metal."
    return (
        f"Its disk is {progress['filled_bytes'] / progress['total_bytes']:.0%} filled,"
        f" and {progress['demand_reads']:,} reads were served on demand."
    )


def _directions(lab: Lab) -> str:
    exports = f"PATH={shlex.quote(str(programs.PRODUCT))}:$PATH"
    if "FALSEWORK_LAB_DIR" in os.environ:
        exports += f" FALSEWORK_LAB_DIR={shlex.quote(str(lab.plan.folder))}"
    return f"""
The lab stays up. Its console is at {lab.plan.url}/instances/{NAME}
Sign in as {lab.variables["FALSEWORK_USER"]}, with password {lab.variables["FALSEWORK_PASSWORD"]}

From a shell:

  export {exports}
  eval "$(falsework-lab env)"
  falsework instance wait {NAME} --until bare-metal   # watch the disk fill, and the VMM leave
  falsework-lab ssh {NAME}                            # log in again
  falsework-lab console {NAME}                        # the serial console
  falsework-lab down                                # end the lab
"""
