"""The control plane's half of a stream: orders for the VMM, and answers to its reports.

Each call is one transaction. The VMM is answered after the commit.
"""

from contextlib import AbstractContextManager
from typing import Any

from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.frame import logs
from falsework_control.frame.problems import NotFound
from falsework_control.frame.reconcilers import nudge
from falsework_control.instances import disks, finishing, moves, reports
from falsework_control.instances.encryption import conversions
from falsework_control.instances.encryption import orders as cipher
from falsework_control.instances.failures import Failure
from falsework_control.instances.models import Deployment, Instance
from falsework_control.instances.states import InstanceState
from falsework_control.keys.master import MasterKeyError
from falsework_control.nodes import documents
from falsework_control.nodes.exports import Verdict
from falsework_control.nodes.models import Export, Node

UNTRUSTED, NO_KEY = "untrusted-node", "key-unavailable"


class Streams:
    def orders(
        self, export: Export, inventory: documents.Inventory, verdict: Verdict
    ) -> dict[str, Any]:
        instance = moves.lock(deployment__export_id=export.id)
        if instance is None:
            return _stop("This deployment has ended.")
        with _on_behalf(instance, export):
            return self._orders(instance, export, inventory, verdict)

    def _orders(
        self, instance: Instance, export: Export, inventory: documents.Inventory, verdict: Verdict
    ) -> dict[str, Any]:
        deployment = instance.deployment
        needs_trust = deployment.needs_vmm and (deployment.has_cipher or instance.require_trust)
        refusal = None
        if needs_trust and verdict.refusal:
            refusal = Failure(UNTRUSTED, f"The node is not trusted. {verdict.refusal}")

        if deployment.fresh:
            if reason := _prepare_fill(instance, deployment, export.node, refusal):
                return _stop(reason)
        elif needs_trust and deployment.key_id is None and conversions.can_give_up(deployment):
            cipher.accept_takeover(instance, refusal)
        if deployment.disk is None or (needs_trust and not deployment.needs_vmm):
            return _stop("The conversion was given up.")
        if not deployment.fresh:
            # A new boot, which may find that whatever stopped the last one has been put right.
            deployment.update(asked_at=timezone.now(), failure=None)
        if refusal:
            return _wait(instance, refusal)

        try:
            orders = _work(deployment, verdict.recipient)
        except MasterKeyError as error:
            message = "The disk's key cannot be unwrapped just now."
            return _wait(instance, Failure(NO_KEY, message, error.detail))
        finishing.withdraw_warning(deployment, UNTRUSTED, NO_KEY)
        if needs_trust:
            deployment.update(other_disks=disks.others(export.node, inventory, deployment.disk))
            # The AoE server must not give these again while the control plane is away.
            orders["attested"] = True
        return orders | {"moderation": cipher.moderation(instance)}

    def report(self, export: Export, report: documents.StreamReport) -> dict[str, Any]:
        """The answer carries the limits on the work, so that they can change in its midst."""
        instance = moves.lock(deployment__export_id=export.id)
        if instance is None:
            # An answer would start the guest.
            raise NotFound("This deployment has ended.")
        with _on_behalf(instance, export):
            reports.take(instance, report)
        return {"moderation": cipher.moderation(instance)}

    def incident(self, export: Export, kind: str, mac: str) -> None:
        if instance := Instance.objects.filter(deployment__export_id=export.id).first():
            message = "Another machine claimed the instance's disk, and was refused."
            timeline.record(instance, "incident", message, kind=kind, mac=mac)


def _on_behalf(instance: Instance, export: Export) -> AbstractContextManager[None]:
    """The first boot is the work of the request that asked for it. An export outlasts that."""
    return logs.on_behalf_of(export.request_id if instance.deployment.fresh else "")


def _work(deployment: Deployment, recipient: bytes | None) -> dict[str, Any]:
    if deployment.orders is None:
        return cipher.for_whole_disk(deployment, recipient)
    orders = disks.stored_orders(deployment)
    if deployment.key:
        orders["encryption"]["key"] = cipher.wrapped(deployment.key, recipient)
    marks = {"fresh": deployment.fresh, "filled": deployment.filled_at is not None}
    return {"verb": "stream", **orders, **marks}


def _wait(instance: Instance, cause: Failure) -> dict[str, Any]:
    finishing.warn(instance, cause)
    return {"verb": "wait", "reason": cause.message}


def _stop(reason: str) -> dict[str, Any]:
    return {"verb": "stop", "reason": reason}


def _give_up(instance: Instance, failure: Failure) -> str:
    instance.deployment.update(failure=failure.to_json())
    nudge(instance)  # The reconciler may know a remedy.
    return failure.message


def _prepare_fill(
    instance: Instance, deployment: Deployment, node: Node, refusal: Failure | None
) -> str | None:
    """Fits the image to the disk, once. Returns the reason if no fill may begin."""
    if deployment.failure:
        return str(deployment.failure["message"])
    if instance.state != InstanceState.DEPLOYING:
        return f"The instance is {instance.state}."
    if refusal:
        return _give_up(instance, refusal)
    fitted: dict[str, Any] = {}
    if deployment.asked_at is None:
        try:
            if node.vmm_unsupported:
                failure = Failure.from_vmm("unsupported-hardware", node.vmm_unsupported)
                raise disks.UnfitError(failure)
            deployment.orders = disks.fit(instance, deployment, node)
        except disks.UnfitError as error:
            return _give_up(instance, error.failure)
        fitted = {"orders": deployment.orders, "disk": disks.identity(disks.root_disk(node))}
        timeline.record(instance, "vmm-started", "The VMM has started, and has its orders.")
    deployment.update(asked_at=timezone.now(), **fitted)
    return None
