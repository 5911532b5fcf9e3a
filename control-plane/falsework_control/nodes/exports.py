"""Exports, and the answers to what a node sends through one."""

import hashlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from falsework_control.events import timeline
from falsework_control.frame import logs
from falsework_control.frame.problems import Invalid, NotFound
from falsework_control.frame.reconcilers import nudge
from falsework_control.frame.records import only_row
from falsework_control.nodes import allocation, documents, hardware, polls
from falsework_control.nodes.models import Export, Node, Verb

Orders = dict[str, Any]
Answer = dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    """What this boot has proved: the key that volume keys may be wrapped to, or else why none."""

    recipient: bytes | None = None
    refusal: str = ""


Attester = Callable[[Export, documents.Attestation | None], Verdict | Orders]
"""Called with the node locked. Until it has a verdict, it gives the orders itself."""


class StreamHandler(Protocol):
    """Answers for `stream` exports. Each call is one transaction, which holds no lock yet."""

    def orders(
        self, export: Export, inventory: documents.Inventory, verdict: Verdict
    ) -> Orders: ...

    def report(self, export: Export, report: documents.StreamReport) -> Answer: ...

    def incident(self, export: Export, kind: str, mac: str) -> None: ...


_streams: StreamHandler
_attest: Attester


def handle_streams(handler: StreamHandler) -> None:
    global _streams
    _streams = handler


def handle_attestation(attester: Attester) -> None:
    global _attest
    _attest = attester


def open_stream(node: Node, id: UUID, root: str, encrypt_chunks: bool) -> Export:
    """Without a root, the VMM goes beneath the OS that the disk holds already."""
    return _open(node, id, verb=Verb.STREAM, root=root, encrypt_chunks=encrypt_chunks)


def standing_by(node: Node) -> UUID | None:
    """The export with which the node waits in the pre-boot stage, if it does."""
    ids = Export.objects.filter(node=node, verb=Verb.STANDBY).values_list("id", flat=True)
    return next(iter(ids), None)


@transaction.atomic
def end_standby(id: UUID, root: str, encrypt_chunks: bool) -> None:
    """Makes the export a stream's, as if it were new. Its node then gets orders at once."""
    columns = {"root": root, "encrypt_chunks": encrypt_chunks, "contacted_at": None}
    if (export := _find(id, lock=True)).verb == Verb.STANDBY:
        export.update(
            verb=Verb.STREAM, created_at=timezone.now(), request_id=logs.request_id(), **columns
        )


def open_preboot(node: Node, verb: Verb) -> Export:
    """The export for the work of the node's present state. The caller holds the node's lock."""
    return _open(node, node.job, verb=verb)


@transaction.atomic(savepoint=False)
def _open(node: Node, id: UUID, **columns: Any) -> Export:
    for export in Export.objects.filter(Q(node=node) | Q(id=id)):
        if (export.id, export.node_id) == (id, node.id):
            return export
        export.delete()
    token = secrets.token_bytes(32)
    digest = hashlib.sha256(token).hexdigest()
    return Export.objects.create(
        id=id, node=node, token=token.hex(), token_sha256=digest, **columns
    )


def close(id: UUID) -> None:
    Export.objects.filter(id=id).delete()


def orders(export_id: UUID, petition: documents.Petition) -> Orders:
    inventory = petition.inventory
    with transaction.atomic():
        export = _find(export_id, lock=True)
        node = export.node
        if export.verb == Verb.STANDBY:
            # It attests when it is claimed, so that the evidence is fresh.
            if export.contacted_at is None:
                nudge(node)
            # Each call writes, since `updated_at` shows that the node still asks.
            export.update(contacted_at=export.contacted_at or timezone.now())
            return {"verb": "stand-by"}
        verdict = _attest(export, petition.attestation)
        if not isinstance(verdict, Verdict):
            return verdict
        if export.contacted_at is None:
            export.update(contacted_at=timezone.now())
            polls.note_first_contact(export)
            if export.verb == Verb.STREAM:
                allocation.expose(node)
                node.attempts.filter(step=export.boot_step).delete()
            # A later boot's inventory could be the tenant's forgery: root can read the token.
            hardware.record_inventory(node, inventory)
        if export.verb != Verb.STREAM:
            nudge(node)
            return _preboot_orders(export, inventory)
    # The node's lock is dropped first, because instances lock their own row before a node's.
    with transaction.atomic():
        return _streams.orders(export, inventory, verdict)


def _preboot_orders(export: Export, inventory: documents.Inventory) -> Orders:
    node = export.node
    if reason := hardware.why_agent(inventory):
        node.update(agent_reason=reason)
    if export.verb == Verb.INSPECT:
        return {"verb": "inspect"}
    if reason:
        return {"verb": "stop", "reason": f"{reason} Ironic's agent will erase this node."}
    if export.erased is not None or export.failure:
        return {"verb": "stop", "reason": export.failure or "The disks are erased."}
    export.update()
    return {"verb": "erase"}


@transaction.atomic
def report(export_id: UUID, report: documents.Report) -> Answer:
    export = _find(export_id)
    if export.verb != Verb.STREAM:
        _preboot_report(_find(export_id, lock=True), report)
        return {}
    if not isinstance(report, documents.StreamReport):
        raise Invalid(f"A stream has no {report.kind} report.")
    return _streams.report(export, report)


def _preboot_report(export: Export, report: documents.Report) -> None:
    if export.erased is not None or export.failure:
        return
    match report:
        case documents.Failed():
            export.update(failure=report.message or report.code)
            nudge(export.node)
        case documents.Erased() if export.verb == Verb.ERASE and export.contacted_at:
            export.update(erased=report.model_dump())
            nudge(export.node)
        case documents.Erasing() if export.verb == Verb.ERASE:
            export.update()
            export.node.update(erase_progress=report.model_dump(exclude={"kind"}))
        case _:
            raise Invalid(f"The orders did not ask for a {report.kind} report.")


@transaction.atomic
def incident(export_id: UUID, incident: documents.Incident) -> None:
    export = _find(export_id)
    message = f"The AoE server refused {incident.mac}, which used this node's token."
    timeline.record(export.node, "incident", message, kind=incident.kind, mac=incident.mac)
    if export.verb == Verb.STREAM:
        _streams.incident(export, incident.kind, incident.mac)


def _find(export_id: UUID, *, lock: bool = False) -> Export:
    rows = Export.objects.filter(id=export_id)
    if lock:
        owner = Node.objects.filter(id__in=rows.values("node_id"))
        list(owner.select_for_update(no_key=True).values_list("id"))
        rows = rows.select_related("node")
    if (export := only_row(rows)) is None:
        raise NotFound("There is no such export.")
    return export
