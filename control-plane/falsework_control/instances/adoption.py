"""Makes an instance of a server that already runs an OS, and undoes that. Neither touches it."""

from django.utils import timezone
from pydantic import Field

from falsework_control.accounts import usage
from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.events import timeline
from falsework_control.frame.capacity import take_turn
from falsework_control.frame.problems import Conflict
from falsework_control.frame.schemas import In, Labels, Name, Reference
from falsework_control.instances import intents
from falsework_control.instances.models import Deployment, DeployMethod, Instance
from falsework_control.instances.schemas import InstanceOut
from falsework_control.instances.states import InstanceState
from falsework_control.instances.vacating import destroy_keys
from falsework_control.networks import attachments
from falsework_control.nodes import allocation
from falsework_control.nodes.models import Node

router = Router(tags=["instances"], write=Role.OPERATOR)


class AdoptionIn(In):
    name: Name
    node: Reference = Field(description="An enrolled or adopted node.")
    addresses: list[Reference] = Field(
        [], max_length=16, description="Reserved addresses that its OS has, for health gates."
    )
    tags: Labels = []


@router.post("/instance-adoptions", response={201: InstanceOut})
def adopt_instance(request: Request, body: AdoptionIn) -> Instance:
    """The instance is protected, because deleting it erases the server like any other."""
    project, now = request.caller.project(), timezone.now()
    take_turn()
    chosen = request.caller.refer(Node, body.node, "node")
    node = Node.objects.select_for_update(no_key=True).get(id=chosen.id)
    intents.check_names(project, [body.name])
    intents.QUOTA.claim(project, 1)
    instance = Instance(project=project, name=body.name, tags=body.tags, node=node, has_run=True)
    instance.state, instance.protected = InstanceState.RUNNING, True
    allocation.lend(node, instance.id)
    instance.save(force_insert=True)
    Deployment.objects.create(
        instance=instance,
        method=DeployMethod.ADOPTED,
        method_reason="The server ran its OS already.",
        boot_confirmed=True,
        ports_set=True,
        **dict.fromkeys(("requested_at", "started_at", "bare_metal_at"), now),
    )
    if body.addresses:
        attachments.attach(instance.id, project, (), body.addresses)
    usage.start(instance, item="adopted")
    timeline.record(instance, "created", f"Adopted, as it runs on node {node}.")
    return instance


@router.post("/instances/{instance}/disown", response={204: None})
def disown_instance(request: Request, instance: str) -> None:
    """Removes an adopted instance, and leaves its server running as an adopted node."""
    found = request.caller.find(Instance, instance)
    deployment = found.current
    if not (deployment and found.node_id) or deployment.method != DeployMethod.ADOPTED:
        raise Conflict(f"{found.name} was not adopted.", code="not-adopted")
    if deployment.has_cipher or not deployment.bare_metal_at or found.deadline:
        raise Conflict(f"{found.name} must be at rest on bare metal first.", code="needs-vmm")
    destroy_keys(found)
    allocation.disown(found.node_id, found.id)
    attachments.detach(found.id)
    usage.stop(found)
    timeline.record(found, "deleted", "Disowned. Its server was not touched.")
    found.delete()
