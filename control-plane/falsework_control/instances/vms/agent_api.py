"""The routes for VM hosts. Each host has a secret of its own, and sees only what is its own."""

import base64
import json
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import F, QuerySet
from django.http import FileResponse, HttpRequest, HttpResponse, JsonResponse
from ninja import Router

from falsework_control.events import timeline
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import NotFound
from falsework_control.frame.reconcilers import nudge
from falsework_control.hosts import cards, joining, orders, qos, reports
from falsework_control.hosts.documents import VERSION, HostReport, Joining
from falsework_control.hosts.models import Host
from falsework_control.instances import disks, moves, profiles
from falsework_control.instances.models import Instance
from falsework_control.nodes.documents import Profile
from falsework_control.services import sync as services
from falsework_control.services.documents import ServiceReport
from falsework_control.services.models import ServiceKind

router = Router(auth=joining.by_secret)


class HostRequest(HttpRequest):
    auth: Host


class Report(HostReport):
    services: list[ServiceReport]


@router.post("/host/join", auth=joining.by_token)
def join_host(request: HostRequest, body: Joining) -> dict[str, Any]:
    joining.join(request.auth, body.secret)
    return {"version": VERSION}


@router.post("/host/sync")
@transaction.atomic
def sync_host(request: HostRequest, body: Report) -> HttpResponse:
    host = request.auth
    lock_until_commit(f"host {host.id}")
    for instance in Instance.objects.filter(id__in=reports.note(host, body)):
        nudge(instance)
    for interface, sample in qos.sample(host, body.meters):
        got = f"{sample.bytes_per_second:,} of its {sample.guarantee:,} bytes a second"
        for instance in Instance.objects.filter(id=interface.machine_id):
            timeline.record(instance, "qos-breached", f"{interface} got only {got}.")
    answer = orders.of(host)
    services.exchange(host, body.services, answer)
    return JsonResponse(answer)


@router.get("/host/seeds/{uuid:seed}")
def show_seed(request: HostRequest, seed: UUID) -> dict[str, Any]:
    instance = Instance.objects.filter(machine__host=request.auth, machine__seed_id=seed).first()
    if instance is None:
        raise NotFound("No VM of this host's has that seed.")
    machine = instance.vm
    has_card = not machine.links.filter(service__kind=ServiceKind.NETWORK).exists()
    network = cards.config(machine) if has_card else {"links": [], "networks": [], "services": []}
    drive = disks.seed(instance, instance.deployment, network, machine.host.zone)
    return {
        "version": VERSION,
        "config_drive": base64.b64encode(drive.build(sector_size=512)).decode(),
        "firmware": json.loads(machine.firmware or "null"),
    }


@router.get("/host/profiles/{uuid:volume}")
def show_profile(request: HostRequest, volume: UUID) -> dict[str, Any]:
    instance = _served(request.auth, volume).first()
    return {"version": VERSION, "runs": profiles.of(instance) if instance else []}


@router.post("/host/profiles/{uuid:volume}")
@transaction.atomic
def send_profile(request: HostRequest, volume: UUID, body: Profile) -> dict[str, Any]:
    # A disk that began as a snapshot boots otherwise than its image does.
    pristine = _served(request.auth, volume).filter(
        machine__volume__root=F("deployment__image_version__root")
    )
    if instance := moves.lock(id__in=pristine.values("id")):
        profiles.keep(instance, body.runs)
    return {"version": VERSION}


@router.get("/host/service-image/{name}")
def fetch_service_image(
    request: HostRequest, name: Literal["kernel", "initramfs", "client.img"]
) -> FileResponse:
    return _file(settings.SERVICE_IMAGE_DIR, name, "SERVICE_IMAGE_DIR")


@router.get("/host/programs/{name}", auth=joining.by_token)
def fetch_host_program(
    request: HostRequest, name: Literal["falsework-host", "falsework-views"]
) -> FileResponse:
    return _file(settings.HOST_PROGRAMS_DIR, name, "HOST_PROGRAMS_DIR")


def _served(host: Host, volume: UUID) -> QuerySet[Instance]:
    served = Instance.objects.filter(machine__volume=volume, machine__volume__host=host)
    return served.exclude(deployment=None)


def _file(folder: str, name: str, setting: str) -> FileResponse:
    if not (folder and Path(folder, name).is_file()):
        raise NotFound(f"FALSEWORK_{setting} has no {name}.")
    return FileResponse(Path(folder, name).open("rb"))
