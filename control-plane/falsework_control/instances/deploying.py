"""From a request to a running OS: find a node, start a deployment, and recover if it fails."""

from collections.abc import Iterable
from datetime import timedelta
from uuid import uuid4

from django.conf import settings
from django.utils import timezone

from falsework_control.accounts import usage
from falsework_control.events import timeline
from falsework_control.frame.capacity import NoCapacity
from falsework_control.instances import disks, moves, scheduler
from falsework_control.instances.failures import Failure, Remedy, remedy
from falsework_control.instances.models import Deployment, DeployMethod, Instance
from falsework_control.instances.power import POLL_SECONDS, shut_down
from falsework_control.instances.vacating import destroy_keys, vacate
from falsework_control.keys import volumes
from falsework_control.networks import switch
from falsework_control.nodes import exports, steps
from falsework_control.nodes.models import Export, Node, Verb

ERASE_POLL_SECONDS = 2
FIRST_REPORT_TIME = timedelta(minutes=10)


def assign(instance: Instance, shortlist: Iterable[Node] = ()) -> None:
    """Deploys onto a node if one is free. Raises NoCapacity if none will be. Needs the lock."""
    awaited = instance.awaited_node_id
    if scheduler.place(instance, shortlist):
        usage.start(instance, item=instance.flavor.name if instance.flavor else "any")
        begin(instance)
    elif instance.awaited_node_id != awaited:
        assert instance.awaited_node
        why = "leaving its standby pool" if instance.awaited_node.standby else "being erased"
        message = f"Waiting for node {instance.awaited_node}, which is {why}."
        timeline.record(instance, "waiting", message)


def begin(instance: Instance, choice: tuple[DeployMethod, str] | None = None) -> None:
    """Starts a new deployment on the instance's node. Nothing else makes a disk fresh."""
    assert instance.node
    _end_deployment(instance)
    method, reason = choice or scheduler.choose_method(instance, instance.node)
    version, deployment_id = instance.image_version, uuid4()
    if instance.node.runs_own_os:
        instance.node.update(runs_own_os=False)
    if (standby := exports.standing_by(instance.node)) and method != DeployMethod.STREAM:
        exports.close(standby)
        standby = None
    deployment = Deployment.objects.create(
        id=deployment_id,
        export_id=standby or deployment_id,
        key=volumes.create(deployment_id) if instance.encrypt else None,
        instance=instance,
        image_version=version,
        method=method,
        method_reason=reason,
        requested_at=instance.requested_at,
        export_open=method == DeployMethod.STREAM,
        # Every boot of a view is by network, so the node is never handed over to its disk.
        boot_confirmed=method == DeployMethod.VIEW,
        ports_set=method == DeployMethod.VIEW,
    )
    if version and deployment.export_open and not standby:
        exports.open_stream(instance.node, deployment.id, version.root, version.is_private)
    source = instance.mount.view if instance.mount else version
    message = f"Deploying {source} onto node {instance.node} by {method}. {reason}"
    message += " The node is standing by." if standby else ""
    moves.move(instance, "deploy", message, error=None)


def schedule(seen: Instance) -> float | None:
    if seen.node:
        return 0 if vacate(seen) else POLL_SECONDS
    with moves.unchanged(seen) as instance:
        try:
            assign(instance)
        except NoCapacity as refusal:
            cause = f"{instance.error['message']} " if instance.error else ""
            moves.fail(instance, Failure(refusal.code, cause + refusal.detail))
    return ERASE_POLL_SECONDS


def deploy(seen: Instance) -> float | None:
    deployment, node = seen.deployment, seen.node
    assert node
    if deployment.failure:
        recover(seen, Failure(**deployment.failure))
        return None
    keeps_boot_nic = deployment.method != DeployMethod.DIRECT
    if not switch.set_ports(node, seen.id, "boot", uses_vmm=keeps_boot_nic):
        return POLL_SECONDS
    work = _stream if deployment.streams else _boot_view if seen.mount else _write_directly
    try:
        work(seen, deployment, node)
    except disks.UnfitError as error:
        recover(seen, error.failure)
    return steps.rest_while_booting(node) or POLL_SECONDS


def reinstall(seen: Instance) -> float | None:
    """The old OS stops before its export ends, since it may need its disk to shut down."""
    if seen.node and not shut_down(seen):
        return POLL_SECONDS
    with moves.unchanged(seen) as instance:
        if instance.node:
            begin(instance)
        else:
            moves.move(instance, "schedule", "Looking for a node.")
    return None


def recover(seen: Instance, failure: Failure) -> None:
    """Handles a deployment that failed, unless its OS has been started after all."""
    with moves.unchanged(seen) as instance:
        assert instance.node_id
        deployment = instance.deployment
        deployment.update(failure=failure.to_json())
        tried = [*instance.abandoned_node_ids, instance.node_id]
        chosen = remedy(
            failure,
            may_go_direct=deployment.streams and not instance.needed_method,
            may_move=not (instance.has_run or instance.requested_node_id)
            and scheduler.has_another_node(instance),
            nodes_tried=len(tried),
        )
        match chosen:
            case Remedy.DEPLOY_DIRECTLY:
                begin(instance, (DeployMethod.DIRECT, failure.message))
            case Remedy.TRY_ANOTHER_NODE:
                _end_deployment(instance)
                message = f"{failure.message} Trying another node."
                moves.move(
                    instance, "schedule", message, abandoned_node_ids=tried, error=failure.to_json()
                )
            case Remedy.GIVE_UP:
                moves.fail(instance, failure)


def _stream(seen: Instance, deployment: Deployment, node: Node) -> None:
    """Boots the VMM. Its first report, not this step, makes the instance `running`."""
    if deployment.asked_at and timezone.now() > deployment.asked_at + FIRST_REPORT_TIME:
        message = "The VMM took its orders, and was not heard from again."
        raise disks.UnfitError(Failure("vmm-silent", message))
    export = Export.objects.get(id=deployment.export_id)
    if export.verb == Verb.STANDBY and (version := deployment.image_version):
        # Only now, when its switch ports are set.
        with moves.unchanged(seen):
            exports.end_standby(deployment.export_id, version.root, version.is_private)
        export.refresh_from_db()
    try:
        steps.boot_vmm(node, export)
    except steps.NodeFault as fault:
        message = f"Node {node} did not boot the VMM."
        raise disks.UnfitError(Failure("node-did-not-boot", message, str(fault))) from fault


def _write_directly(seen: Instance, deployment: Deployment, node: Node) -> None:
    version = deployment.image_version
    assert version
    drive = disks.config_drive(seen, deployment, node).build(version.sector_size)
    try:
        if not steps.deploy_direct(
            node, deployment.id, version.root, drive, not version.streamable
        ):
            return
    except steps.NodeFault as fault:
        message = f"The image could not be written to node {node}."
        raise disks.UnfitError(Failure("direct-failed", message, str(fault))) from fault
    with moves.unchanged(seen) as instance:
        now = timezone.now()
        instance.deployment.update(started_at=now, bare_metal_at=now, boot_confirmed=True)
        took = deployment.milestone(now)
        moves.move(instance, "run", "The image is written, and its OS started.", took, has_run=True)
        timeline.record(instance, "bare-metal", "The OS runs on bare metal.", **took)


def _boot_view(seen: Instance, deployment: Deployment, node: Node) -> None:
    """Powers the node on. Its request for the initrd, not this step, ends the fresh mark."""
    assert seen.mount
    if deployment.started_at:
        with moves.unchanged(seen) as instance:
            took = deployment.milestone(deployment.started_at)
            moves.move(instance, "run", "The view's kernel has been started.", took, has_run=True)
            timeline.record(instance, "bare-metal", "The OS runs on bare metal.", **took)
    elif deployment.powered_on_at:
        if timezone.now() > deployment.powered_on_at + timedelta(seconds=settings.BOOT_TIMEOUT):
            message = f"Node {node} was powered on, and did not fetch the view's kernel and initrd."
            raise disks.UnfitError(Failure("node-silent", message))
    elif (
        seen.mount.served
        and steps.offer_view(node, deployment.id)
        and steps.set_power(node, on=True)
    ):
        deployment.update(powered_on_at=timezone.now())


def _end_deployment(instance: Instance) -> None:
    """With the export gone, no report is answered, so the old VMM starts no guest."""
    if old := getattr(instance, "deployment", None):
        exports.close(old.export_id)
        destroy_keys(instance)
        old.delete()
