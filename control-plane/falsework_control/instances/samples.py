"""Keeps enough of a VMM's reports to chart a fill."""

from datetime import datetime, timedelta

from falsework_control.instances.models import Deployment
from falsework_control.nodes.documents import Progress

# Reports come about once a second, a little early or late.
SHORTEST_GAP = timedelta(seconds=0.5)
# The gap grows with the fill's age, so an hour leaves about 800 samples, and a month 2,100.
GAPS_PER_AGE = 200

_KEPT = {
    "filled_bytes",
    "bytes_per_second",
    "demand_reads",
    "demand_latency_us",
    "guest_latency_us",
}


def keep(deployment: Deployment, report: Progress, now: datetime) -> bool:
    """Whether it was kept, as the report that says that the disk is whole always is."""
    ends_fill = report.phase != "streaming" and deployment.filled_at is None
    if deployment.sampled_at and deployment.started_at and not ends_fill:
        gap = max(SHORTEST_GAP, (now - deployment.started_at) / GAPS_PER_AGE)
        if now < deployment.sampled_at + gap:
            return False
    deployment.samples.create(reported_at=now, **report.model_dump(include=_KEPT))
    return True
