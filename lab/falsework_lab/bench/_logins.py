"""Debian's first boot on a node, timed to its login prompt."""

import sys
import time

from falsework_lab.lab import Lab
from falsework_lab.node.hardware import Node
from falsework_lab.waiting import wait_for

PROMPT = b" login: "
DEADLINE_SECONDS = 7200
# The search for an RSA key takes an emulated CPU a long and random time. A padded image's root
# cannot grow, so none does.
USER_DATA = "#cloud-config\nssh_genkeytypes: [ed25519]\ngrowpart: {mode: 'off'}\n"


def request(lab: Lab, node: Node, image: str, **fields: str) -> float:
    """Asks for an instance of the node's name, and returns when it did."""
    began = time.monotonic()
    body = {"name": node.name, "node": node.name, "image": image, "user_data": USER_DATA}
    lab.api.post("instances", json=body | fields)
    return began


def powered_on_at(lab: Lab, node: Node) -> float:
    return wait_for("power-on", lambda: lab.centre.powered_on_at(node.name))


def wait(node: Node, label: str, since: float, log_offset: int = 0) -> float:
    """The seconds to the prompt."""

    def prompted() -> bool:
        return PROMPT in node.serial_log.read_bytes()[log_offset:]

    wait_for("Debian's login prompt", prompted, DEADLINE_SECONDS, interval=0.2)
    seconds = time.monotonic() - since
    print(f"{label}: {seconds:.1f} s", file=sys.stderr)
    return seconds


def wait_until(lab: Lab, node: Node, goal: str) -> None:
    lab.wait_until("instance", node.name, goal, DEADLINE_SECONDS)


def scrap(lab: Lab, node: Node) -> None:
    lab.centre.power(node.name, "unplug")
    node.disk_file().unlink()
