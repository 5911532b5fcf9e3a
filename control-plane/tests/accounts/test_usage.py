import csv
import io
from datetime import UTC, datetime

from falsework_control.accounts import usage
from falsework_control.accounts.models import SshKey, UsageRecord

MARCH = {"since": "2025-03-01", "until": "2025-04-01"}


def hold(project, item, quantity, began, ended=None):
    resource = SshKey.objects.create(project=project, name=f"r{SshKey.objects.count()}")
    usage.start(resource, item, quantity)
    UsageRecord.objects.filter(resource_id=resource.id).update(
        started_at=datetime(2025, *began, tzinfo=UTC),
        ended_at=ended and datetime(2025, *ended, tzinfo=UTC),
    )


def test_spans_are_cut_to_the_period_and_kept_to_their_project(viewer, project, other_project):
    hold(project, "small", 1, (2, 20), (3, 2))
    hold(project, "small", 2, (3, 31))
    hold(project, "small", 1, (1, 1), (3, 1))
    hold(other_project, "small", 1, (3, 5))

    (total,) = viewer.get("/usage", **MARCH).json()["totals"]
    assert (total["project"], total["resources"], total["unit_hours"]) == ("default", 2, 72)
    assert viewer.get("/usage", since="2100-01-01", until="2100-02-01").json()["totals"] == []
    viewer.get("/usage", since="2025-04-01", until="2025-03-01", expect=422)


def test_starting_again_changes_nothing_and_a_change_begins_a_span(project):
    resource = SshKey.objects.create(project=project, name="r")
    for item in ("small", "small", "large"):
        usage.start(resource, item)
    usage.stop(resource)
    usage.stop(resource)
    first, second = UsageRecord.objects.order_by("started_at")
    assert (first.item, second.item, first.ended_at) == ("small", "large", second.started_at)
    assert second.ended_at


def test_the_export_keeps_text_as_text(falsework, project, tmp_path):
    hold(project, '=SUM(A1), "x"', 1.5, (3, 1), (3, 2))
    period = ["--since", MARCH["since"], "--until", MARCH["until"]]

    printed = falsework("usage", "export", *period).stdout
    falsework("usage", "export", tmp_path / "usage.csv", *period, "--json")

    (row,) = csv.DictReader(io.StringIO(printed))
    assert (row["item"], row["unit_hours"]) == ('\'=SUM(A1), "x"', "36")
    assert (tmp_path / "usage.csv").read_text() == printed
    assert "36.0" in falsework("usage", "show", *period).stdout
