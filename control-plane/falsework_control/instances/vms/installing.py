"""Turns a node into a VM host: an ordinary instance, whose user data installs the agent."""

import shlex
from importlib import resources
from pathlib import Path

from django.conf import settings

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.events.timeline import record
from falsework_control.frame.problems import Conflict
from falsework_control.hosts import joining
from falsework_control.hosts.models import Host
from falsework_control.hosts.schemas import HostOut
from falsework_control.instances import requests
from falsework_control.instances.inputs import InstanceIn
from falsework_control.instances.vms.schemas import HostInstallIn
from falsework_control.nodes.models import Node

router = Router(tags=["hosts"], write=Role.OPERATOR)


@router.post("/hosts/{host}/install", response={202: HostOut})
def install_host(request: Request, host: str, body: HostInstallIn) -> Host:
    """Creates a protected instance of the host's name on the node. Once it runs, the host joins.

    Whoever can log in to that instance has every VM on it, so put it in the operators' own project.
    """
    found = request.caller.find(Host, host)
    if found.secret_sha256:
        raise Conflict(f"{found} has joined already.", code="wrong-state")
    if not (settings.HOST_PROGRAMS_DIR and Path(settings.HOST_PROGRAMS_DIR).is_dir()):
        raise Conflict("The agent cannot be offered: see FALSEWORK_HOST_PROGRAMS_DIR.")
    node = request.caller.refer(Node, body.node, "node")
    wish = {"name": found.name, "image": body.image, "node": str(node.id), "protected": True}
    wish |= {"networks": [body.network] if body.network else [], "user_data": _script(found)}
    [instance] = requests.create(request.caller, InstanceIn.model_validate(wish), [found.name])
    found.update(
        instance_id=instance.id, zone=found.zone or node.zone, rack=found.rack or node.rack
    )
    record(found, "installing", f"It is being installed on node {node}.")
    return found


def _script(host: Host) -> str:
    values = {"url": settings.AGENT_URL, "token": joining.issue_token(host)}
    lines = [f"{name}={shlex.quote(value)}" for name, value in values.items()]
    body = resources.files(__package__).joinpath("install-host.sh").read_text()
    return "\n".join(["#!/bin/sh", *lines, body])
