"""Records what a host says of itself, its machines and its volumes."""

from datetime import timedelta
from typing import Any
from uuid import UUID

from django.utils import timezone

from falsework_control.events.timeline import record
from falsework_control.frame.reconcilers import nudge
from falsework_control.frame.records import Record
from falsework_control.hosts.documents import HostReport, VolumeReport
from falsework_control.hosts.models import Host, Volume

NOTED_EVERY = timedelta(seconds=5)


def note(host: Host, report: HostReport) -> list[UUID]:
    """Returns the machines of which there is news."""
    _note_host(host, report)
    volumes = host.volumes.defer("key").in_bulk()
    known = {*volumes, *host.remnants.values_list("former_id", flat=True)}
    strays = sorted({said.base for said in report.volumes if said.base and said.id not in known})
    if strays != host.stray_roots:
        host.update(stray_roots=strays)
    # A volume is reported for a moment after its files are gone.
    gone = set(report.discarded) - {said.id for said in report.volumes}
    host.remnants.filter(former_id__in=gone).delete()
    for said in report.volumes:
        if volume := volumes.get(said.id):
            _note_volume(volume, said)
    machines, changed = host.machines.defer("key").in_bulk(), []
    for told in report.machines:
        if machine := machines.get(told.id):
            values = {"reported_start": told.start, "reported_state": told.state}
            values |= {"trouble": told.trouble, "measurement": told.measurement or ""}
            if differs(machine, values):
                changed.append(machine.id)
            elif not told.firmware:
                continue
            if told.firmware and told.start == machine.start:
                values["firmware"] = told.firmware.model_dump_json()
            host.machines.filter(id=machine.id).update(**values)
    return changed


def differs(row: Record, values: dict[str, Any]) -> bool:
    return any(getattr(row, name) != value for name, value in values.items())


def _note_host(host: Host, report: HostReport) -> None:
    said = {"address": str(report.address), "port": report.port, "trouble": report.trouble}
    if report.trouble and not host.trouble:
        record(host, "troubled", report.trouble)
    if not host.reachable:
        record(host, "reachable", "It reports.")
    now = timezone.now()
    if differs(host, said) or not host.seen_at or now > host.seen_at + NOTED_EVERY:
        host.update(seen_at=now, **said, **report.hardware.model_dump())


def _note_volume(volume: Volume, said: VolumeReport) -> None:
    row = Volume.objects.filter(id=volume.id)
    values: dict[str, Any] = {"trouble": said.trouble}
    if said.base:
        values |= said.model_dump(include={"base", "sealed", "dirty_bytes"})
    if said.base not in (None, volume.base, volume.root):
        values["root"] = said.base  # It landed in a database that is newer than this one.
    if differs(volume, values):
        row.update(**values)
    if said.root and not volume.offered_root:
        # The host repeats an offer until it hears that it has landed, or must be sent again.
        is_news = row.filter(landed__lt=said.sealed, attempt=said.attempt)
        if is_news.update(offered_root=said.root):
            nudge(volume)
