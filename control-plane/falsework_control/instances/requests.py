"""Turns a request's names into the things that they name, as far as the caller may see those."""

from functools import partial
from typing import Any

from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import Project, SshKey
from falsework_control.frame.problems import Forbidden, Invalid
from falsework_control.images import catalog
from falsework_control.instances import deploying, inputs, intents, scheduler
from falsework_control.instances.diskless import roots
from falsework_control.instances.models import (
    DeployMethod,
    Flavor,
    Instance,
    InstanceKind,
)
from falsework_control.instances.vms import creating
from falsework_control.nodes.models import Node


def create(caller: Caller, body: inputs.InstanceIn, names: list[str]) -> list[Instance]:
    project = caller.project()
    body.check_root()
    if body.node and not caller.is_operator:
        raise Forbidden("Only an operator may choose the node.", field="node")
    if body.addresses and len(names) > 1:
        raise Invalid("Several instances cannot share an address.", field="addresses")
    plan = creating.Plan.of(caller, project, body) if body.kind == InstanceKind.VM else None
    columns = {
        "project": project,
        "kind": body.kind,
        **_root(caller, project, body, plan),
        "flavor": flavor(caller, body.flavor, use_default=not body.node),
        "requested_node_id": body.node and caller.refer(Node, body.node, "node").id,
        "zone": body.zone or "",
        **body.model_dump(include={"node_tags", "fill_bytes_per_second", "tags", "protected"}),
        **body.model_dump(
            include={"encrypt", "require_trust", "latency_bound_ms"}, exclude_none=True
        ),
        **(body.spread.columns() if body.spread else {}),
    }
    instances = [Instance(name=name, **columns) for name in names]
    if body.view:
        for instance in instances:
            instance.mount = roots.mount(caller, instance, body.view)
    assign = partial(deploying.assign, shortlist=scheduler.shortlist(instances))
    place = plan.carry_out if plan else assign
    intents.create(instances, networks=body.networks, addresses=body.addresses, place=place)
    return instances


def _root(
    caller: Caller, project: Project, body: inputs.InstanceIn, plan: creating.Plan | None
) -> dict[str, Any]:
    if body.view:
        return {
            "requested_method": DeployMethod.VIEW,
            "kernel_path": body.kernel or "",
            "initrd_path": body.initrd or "",
            "kernel_arguments": body.kernel_arguments,
        }
    snapshot = plan.snapshot if plan else None
    return {
        "image_version": snapshot.image_version
        if snapshot
        else catalog.pin(project, body.image or ""),
        "requested_method": DeployMethod.VM if plan else requested_method(body.method),
        "ssh_keys": ssh_keys(caller, project, body),
        "user_data": body.user_data_bytes() or None,
    }


def flavor(caller: Caller, reference: str | None, *, use_default: bool = True) -> Flavor | None:
    if reference:
        return caller.refer(Flavor, reference, "flavor")
    return Flavor.objects.filter(default=True).first() if use_default else None


def requested_method(choice: str) -> str:
    return "" if choice == "auto" else choice


def ssh_keys(caller: Caller, project: Project, body: inputs.SeedIn) -> dict[str, str]:
    held = SshKey.objects.filter(project=project)
    if body.ssh_keys is None and body.public_keys is None:
        chosen = list(held[: inputs.MAX_SSH_KEYS + 1])
        if len(chosen) > inputs.MAX_SSH_KEYS:
            message = f"The project has over {inputs.MAX_SSH_KEYS} SSH keys; name those to use."
            raise Invalid(message, field="ssh_keys")
    else:
        chosen = [caller.refer(held, name, "ssh_keys") for name in body.ssh_keys or ()]
    # No name holds a colon, so these collide with none of the project's.
    given = {f"given:{number}": key for number, key in enumerate(body.public_keys or (), 1)}
    return {key.name: key.public_key for key in chosen} | given
