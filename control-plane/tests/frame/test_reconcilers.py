import threading

import pytest
from django.db import connection, transaction
from django.utils import timezone

from falsework_control.accounts.models import Project
from falsework_control.frame import reconcilers
from falsework_control.frame.models import Wakeup

KIND = "accounts.project"


@pytest.fixture
def use(monkeypatch):
    """Makes a function the only reconciler, that of projects."""
    reconcilers.discover()
    monkeypatch.setattr(reconcilers, "RECONCILERS", {})
    return reconcilers.reconciler(Project, pending=Project.objects.all)


def test_a_nudge_is_undone_with_its_transaction(project):
    with transaction.atomic():
        reconcilers.nudge(project)
        transaction.set_rollback(True)
    assert not Wakeup.objects.exists()


def test_a_nudge_during_a_step_earns_another(project, use):
    steps = []

    @use
    def step(resource):
        steps.append(resource)
        if len(steps) == 1:
            reconcilers.nudge(resource)

    for _ in range(3):
        reconcilers.nudge(project)
    reconcilers.run(KIND, project.id)
    assert (len(steps), Wakeup.objects.count()) == (2, 0)


def test_a_failing_step_is_tried_ever_more_rarely(project, use):
    use(lambda _: 1 / 0)
    pauses = []
    for _ in range(7):
        before = timezone.now()
        reconcilers.take_step(KIND, project.id)
        pauses.append((Wakeup.objects.get().due_at - before).total_seconds())
    assert all(
        pause >= least for pause, least in zip(pauses, [1, 2, 4, 8, 16, 30, 30], strict=True)
    )
    assert reconcilers.due(10) == []


def test_the_sweep_finds_what_nobody_nudged(project, use):
    use(lambda _: None)
    reconcilers.sweep()
    reconcilers.sweep()
    assert Wakeup.objects.count() == 1
    assert reconcilers.due(10) == [(KIND, project.id)]


def test_one_resource_never_has_two_steps_at_once(transactional_db, project, use):
    steps = []

    def rival():
        reconcilers.run(KIND, project.id)
        connection.close()

    @use
    def step(resource):
        steps.append(resource)
        if len(steps) == 1:
            other = threading.Thread(target=rival)
            other.start()
            other.join()

    reconcilers.nudge(project)
    reconcilers.run(KIND, project.id)
    assert len(steps) == 1
