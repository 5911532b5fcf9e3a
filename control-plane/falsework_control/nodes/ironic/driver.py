"""Carries out a plan: looks at the node, sends what the plan asks for, and counts the tries."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta

from django.utils import timezone

from falsework_control.nodes.ironic import causes, gateway, registration
from falsework_control.nodes.ironic.gateway import View
from falsework_control.nodes.ironic.plans import DONE, Decision, Request
from falsework_control.nodes.models import Attempt, Node, Power
from falsework_control.nodes.states import NodeState

Attempts = Mapping[str, Attempt]
Plan = Callable[[View, Attempts], Decision]

FIRST_PAUSE = timedelta(seconds=2)
"""Between a request and its first repeat. It doubles with each."""

_REQUESTS_IN_A_ROW = 4
_POWER = {"power on": Power.ON, "power off": Power.OFF}


class NodeFault(Exception):
    """The node cannot do what was asked, and further tries would not help."""


def drive(node: Node, step: str, plan: Plan, guess: Request | None = None) -> bool:
    """Whether the plan is done. Never waits for the BMC.

    `guess` is sent in place of the first look, so Ironic must refuse it wherever the plan would not
    have asked for it.
    """
    rows = Attempt.objects.filter(node=node, step=step)
    try:
        view = (guess and _try(node, guess)) or registration.register(node)
        attempts = {attempt.request: attempt for attempt in rows}
        for _ in range(_REQUESTS_IN_A_ROW):
            decision = plan(view, attempts)
            _write(node, power=power_of(view))
            if decision is DONE:
                if attempts:
                    rows.delete()
                _write(node, error="")
                return True
            if view.reservation or view.target_power_state or not isinstance(decision, Request):
                return False
            if (changed := _send(node, step, view, decision, attempts)) is None:
                return False
            view = changed
    except gateway.Busy:
        pass
    except gateway.Unavailable as error:
        _write(node, error=str(error))
    except gateway.Refused as error:
        rows.delete()
        raise NodeFault(causes.explain(str(error))) from None
    except NodeFault:
        rows.delete()
        raise
    return False


def _try(node: Node, request: Request) -> View | None:
    with suppress(gateway.Refused):
        return _call(node, request) if _is_current(node) else None
    return None


def _send(node: Node, step: str, view: View, request: Request, attempts: Attempts) -> View | None:
    """Sends the request if it is due. Returns the changed node if the next may follow at once."""
    if attempts and view.last_error:
        # Ironic forgets its error with the next request, which may only be a step towards a retry.
        latest = max(attempts.values(), key=lambda attempt: attempt.sent_at)
        latest.cause = causes.explain(view.last_error)
        Attempt.objects.filter(id=latest.id).update(cause=latest.cause)
        _write(node, error=latest.cause)
    attempt = attempts.get(request.name)
    if attempt and request.tries:
        # BMCs lock an account after a few wrong passwords.
        if attempt.count >= request.tries or attempt.cause == causes.REFUSED_PASSWORD:
            raise NodeFault(attempt.cause or f"Ironic did not carry out '{request.name}'.")
        if timezone.now() < attempt.sent_at + FIRST_PAUSE * 2 ** (attempt.count - 1):
            return None
    if not _is_current(node):
        return None
    cause = attempt.cause if attempt else ""
    try:
        if view.maintenance:
            # Ironic does this by itself after failures. An operator's maintenance is not Ironic's.
            gateway.call("DELETE", f"nodes/{node.id}/maintenance")
        if changed := _call(node, request):
            return changed
    except gateway.Refused as error:
        if request.tries is None:
            raise
        cause = causes.explain(str(error))
    count = attempt.count + 1 if attempt else 1
    values = {"count": count, "sent_at": timezone.now(), "cause": cause}
    Attempt.objects.bulk_create(
        [Attempt(node=node, step=step, request=request.name, **values)],
        update_conflicts=True,
        update_fields=list(values),
        unique_fields=["node", "step", "request"],
    )
    return None


def _is_current(node: Node) -> bool:
    return Node.objects.filter(id=node.id, job=node.job).exists()


def _call(node: Node, request: Request) -> View | None:
    answer = gateway.call(request.method, f"nodes/{node.id}{request.path}", request.body)
    return gateway.changed(answer) if request.instant and answer else None


def power_of(seen: View) -> Power:
    return _POWER.get(seen.power_state or "", Power.UNKNOWN)


def _write(node: Node, **columns: str) -> None:
    if node.state == NodeState.FAILED:
        # Its error says why it failed.
        columns.pop("error", None)
    if any(getattr(node, name) != value for name, value in columns.items()):
        Node.objects.filter(id=node.id, job=node.job).update(**columns, updated_at=timezone.now())
        vars(node).update(columns)
