"""Waits for instances, and shows what their VMMs report meanwhile."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from falsework.client import Client, Json
from falsework.errors import ApiError, FalseworkError, Unreachable
from falsework.instances.board import Board, status
from falsework.instances.goals import Goal
from falsework.shell import Shell

POLL_SECONDS = 0.5


def wait(shell: Shell, instances: list[Json], goal: Goal, timeout: float | None) -> list[Json]:
    """Returns the instances as last seen. An API that goes away for a while is waited for too."""
    latest = {instance["id"]: instance for instance in instances}
    pending = list(latest)
    started = time.monotonic()
    with Board(shell) as board:
        while True:
            for instance_id in pending:
                board.show(latest[instance_id])
            pending = [each for each in pending if not goal.is_reached(latest[each])]
            if not pending:
                return list(latest.values())
            if timeout is not None and time.monotonic() - started >= timeout:
                late = latest[pending[0]]
                raise FalseworkError(
                    f"{late['name']} {goal.lack} after {timeout:g} s; it is {status(late)}."
                )
            # A pause for each instance keeps a large batch within the rate limit.
            time.sleep(min(POLL_SECONDS * len(pending), 5))
            with patience(board.note):
                for instance_id in list(pending):
                    if fresh := fetch(shell.api, instance_id):
                        latest[instance_id] = fresh
                    elif goal is Goal.DELETED:
                        pending.remove(instance_id)
                    else:
                        raise FalseworkError(f"{latest[instance_id]['name']} has been deleted.")


def fetch(api: Client, reference: str) -> Json | None:
    """The instance, or None if the API says that there is none."""
    try:
        return dict(api.get("instances", reference))
    except ApiError as error:
        if error.code == "not-found" and not error.problem.get("errors"):
            return None
        raise


@contextmanager
def patience(note: Callable[[str], None]) -> Iterator[None]:
    """Outlasts an API that is away for now."""
    try:
        yield
    except (Unreachable, ApiError) as error:
        if isinstance(error, ApiError) and error.status < 500:
            raise
        note(f"Still waiting. {error}")
