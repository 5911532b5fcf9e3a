"""Whether the services that a node boots by are there, judged by their polls of this API."""

from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from falsework_control.nodes.models import ExportPoll

NOTED_EVERY = timedelta(seconds=10)
SHORTEST_OUTAGE = timedelta(seconds=30)
LONGEST_POLL_GAP = timedelta(minutes=2)


def note(service: int) -> None:
    now = timezone.now()
    last = ExportPoll.objects.filter(id=service).first()
    if last is None or now > last.polled_at + NOTED_EVERY:
        values = {"polled_at": now}
        if last and now > last.polled_at + SHORTEST_OUTAGE:
            values["outage_ended_at"] = now
            if not _relapsed(last):
                values["outage_began_at"] = last.polled_at
        ExportPoll.objects.update_or_create(values, id=service)


def _relapsed(poll: ExportPoll) -> bool:
    """It went away again before the nodes that its last outage stranded could be restarted."""
    respite = timedelta(seconds=settings.STRANDED_TIMEOUT) + LONGEST_POLL_GAP
    return poll.outage_ended_at is not None and poll.polled_at < poll.outage_ended_at + respite


def aoe_is_away() -> bool:
    """An AoE server has run, and has stopped fetching the exports."""
    silent_since = timezone.now() - LONGEST_POLL_GAP
    return ExportPoll.objects.filter(id=ExportPoll.AOE, polled_at__lt=silent_since).exists()


def aoe_has_run_since(moment: datetime) -> bool:
    steady = ExportPoll.objects.filter(id=ExportPoll.AOE).exclude(outage_ended_at__gt=moment)
    return steady.filter(polled_at__gt=timezone.now() - SHORTEST_OUTAGE).exists()


def last_outage() -> tuple[datetime, datetime] | None:
    """When either service last went away, and when both were back. None while one is away."""
    polls = list(ExportPoll.objects.all())
    if any(timezone.now() > poll.polled_at + SHORTEST_OUTAGE for poll in polls):
        return None
    spans = ((poll.outage_ended_at, poll.outage_began_at) for poll in polls)
    latest_first = sorted(((end, start) for end, start in spans if end and start), reverse=True)
    if not latest_first:
        return None
    ended, began = latest_first[0]
    return min(start for end, start in latest_first if end >= began), ended
