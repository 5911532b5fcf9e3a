import importlib
import inspect
import math
import pkgutil
import random

import pytest

import workflows
from falsework_control.frame import reconcilers
from harness.interruptions import Worker, Workflow, database_snapshot

WORKFLOWS = {
    f"{module.name}.{name}": value
    for module in pkgutil.iter_modules(workflows.__path__)
    if not module.name.startswith("test_")
    for name, value in vars(importlib.import_module(f"workflows.{module.name}")).items()
    if isinstance(value, Workflow)
}


def kinds(workflow):
    return {model._meta.label_lower for model in workflow.models}


@pytest.mark.parametrize("most", [8, pytest.param(math.inf, marks=pytest.mark.long, id="all")])
@pytest.mark.parametrize("name", WORKFLOWS)
def test_it_ends_right_wherever_its_worker_dies(name, most, transactional_db, settings, request):
    settings.RATE_LIMIT = 0
    reconcilers.discover()
    play = WORKFLOWS[name].play
    wanted = list(inspect.signature(play).parameters)[1:]
    fixtures = {fixture: request.getfixturevalue(fixture) for fixture in wanted}

    with database_snapshot() as restore:
        calm = Worker()
        play(calm.settle, **fixtures)
        assert calm.kinds >= kinds(WORKFLOWS[name])

        points = random.Random(name).sample(range(1, calm.points + 1), min(most, calm.points))
        killed = [Worker(killed_at=point) for point in sorted(points)]
        for worker in [Worker(runs=2), *killed]:
            restore()
            try:
                play(worker.settle, **fixtures)
            except Exception as error:
                fate = f"killed at point {worker.killed_at} of {calm.points}"
                error.add_note(f"The worker was {fate if worker.killed_at else 'run twice'}.")
                raise


def test_every_reconciler_has_a_workflow():
    reconcilers.discover()
    assert set().union(*map(kinds, WORKFLOWS.values())) == set(reconcilers.RECONCILERS)
