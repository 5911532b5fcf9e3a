"""The lab's VM hosts. Each is the product's agent, with a tap on the tenants' switch."""

from pathlib import Path

from falsework_lab import network
from falsework_lab.plan import Plan

MOST_HOSTS = 8
FIRST_PORT = 7490
# The agent refuses to be root, which is the only user that the lab's namespace has.
UNPRIVILEGED = ("unshare", "--map-user=2", "--map-group=2")


def name(number: int) -> str:
    return f"host{number}"


def run_folder(plan: Plan, host: str) -> Path:
    return plan.socket_folder / host


def command(plan: Plan, number: int) -> tuple[str, ...]:
    host = name(number)
    return (
        *(*UNPRIVILEGED, "falsework-host", "run", "--uplink", host),
        *("--folder", str(plan.state(host)), "--run-folder", str(run_folder(plan, host))),
        *("--address", network.PROVISIONING_ADDRESS, "--port", str(FIRST_PORT + 2 * number)),
    )
