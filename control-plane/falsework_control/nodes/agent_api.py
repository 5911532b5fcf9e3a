"""The routes for the AoE server and falsework-boot."""

import functools
import hashlib
import json
from typing import Any, TypeVar
from uuid import UUID

from django.conf import settings
from django.db.models import TextField
from django.db.models.functions import Cast
from django.http import HttpRequest, HttpResponse, HttpResponseNotModified, JsonResponse
from ninja import Router
from pydantic import TypeAdapter, ValidationError

from falsework_control.frame.problems import Invalid, TooLarge
from falsework_control.images import store
from falsework_control.nodes import documents, exports, polls
from falsework_control.nodes.models import Export, Node, Poller
from falsework_control.nodes.states import UNTOUCHED

MAX_BODY_BYTES = 256 << 10
D = TypeVar("D")

router = Router()
_PETITION = TypeAdapter(documents.Petition)
_REPORT: TypeAdapter[documents.Report] = TypeAdapter(documents.Report)
_INCIDENT = TypeAdapter(documents.Incident)


@router.get("/exports")
def list_exports(request: HttpRequest) -> HttpResponse:
    racks = [rack.replace("\0", "") for rack in request.GET.getlist("rack")]
    polls.note(Poller.AOE, racks)
    rows = Export.objects.order_by("id")
    if racks:
        rows = rows.filter(node__rack__in=racks)
    # As text, since this is asked for each second, and may list every node.
    id_text = Cast("id", TextField())
    columns = ("node__mac", "token_sha256", "root", "encrypt_chunks", "request_id")
    is_hostile = not settings.TRUSTED_PROVISIONING_NETWORK
    grant = functools.cache(store.sign_grant)
    listed = [
        {
            "id": id,
            "mac": mac,
            "token_sha256": token_sha256,
            "root": root or None,
            "grant": grant(root) if root else None,
            "encrypt_chunks": encrypt_chunks and is_hostile,
            "request_id": request_id,
        }
        for id, mac, token_sha256, root, encrypt_chunks, request_id in rows.values_list(
            id_text, *columns
        )
    ]
    return _unless_unchanged(request, exports=listed)


@router.get("/boot-hosts")
def list_boot_hosts(request: HttpRequest) -> HttpResponse:
    """The nodes that DHCP answers. One that may run somebody else's OS keeps its own server."""
    polls.note(Poller.BOOT)
    nodes = Node.objects.exclude(state__in=UNTOUCHED).exclude(runs_own_os=True, export=None)
    nodes = nodes.order_by("mac")
    return _unless_unchanged(request, macs=list(nodes.values_list("mac", flat=True)))


@router.post("/exports/{uuid:export}/orders")
def fetch_orders(request: HttpRequest, export: UUID) -> HttpResponse:
    return _reply(**exports.orders(export, read(request, _PETITION)))


@router.post("/exports/{uuid:export}/reports")
def send_report(request: HttpRequest, export: UUID) -> HttpResponse:
    return _reply(**exports.report(export, read(request, _REPORT)))


@router.post("/exports/{uuid:export}/incidents")
def send_incident(request: HttpRequest, export: UUID) -> HttpResponse:
    exports.incident(export, read(request, _INCIDENT))
    return _reply()


def read(request: HttpRequest, shape: TypeAdapter[D], most_bytes: int = MAX_BODY_BYTES) -> D:
    if len(body := request.read(most_bytes + 1)) > most_bytes:
        raise TooLarge(f"A document may have at most {most_bytes} bytes.")
    try:
        document = json.loads(body)
        if not isinstance(document, dict) or document.get("version") != documents.VERSION:
            raise Invalid(f"This is not a version {documents.VERSION} document.", field="version")
        return shape.validate_python(document)
    except ValidationError as error:
        errors = {".".join(map(str, each["loc"])): each["msg"] for each in error.errors()}
        raise Invalid("The document is malformed.", errors=errors) from None
    except (ValueError, RecursionError):
        raise Invalid("The document is not JSON.") from None


def _reply(**members: Any) -> HttpResponse:
    document = {**members, "version": documents.VERSION}
    return JsonResponse(document, json_dumps_params={"separators": (",", ":")})


def _unless_unchanged(request: HttpRequest, **members: Any) -> HttpResponse:
    response = _reply(**members)
    tag = f'"{hashlib.sha256(response.content).hexdigest()[:32]}"'
    if request.headers.get("If-None-Match") == tag:
        response = HttpResponseNotModified()
    response["ETag"] = tag
    return response
