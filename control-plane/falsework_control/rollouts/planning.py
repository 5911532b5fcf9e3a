"""From a request to a plan: which instances, in which waves, and which are left out and why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db.models import Q

from falsework_control.accounts.models import Project
from falsework_control.frame.problems import Conflict, Invalid, NotFound
from falsework_control.frame.records import parse_id
from falsework_control.images import catalog
from falsework_control.images.models import ImageVersion
from falsework_control.instances import intents, moves
from falsework_control.instances.encryption import preflight
from falsework_control.instances.models import Instance
from falsework_control.instances.states import InstanceState
from falsework_control.keys import master
from falsework_control.rollouts import gates, waves
from falsework_control.rollouts.models import Target
from falsework_control.rollouts.schemas import MAX_TARGETS, RolloutIn, SelectionIn
from falsework_control.rollouts.states import RolloutAction, TargetState

# Somebody has put these aside on purpose, and a restart would bring them back.
_SET_ASIDE = (InstanceState.STOPPED, InstanceState.RESCUED, InstanceState.DELETING)


@dataclass(frozen=True)
class Plan:
    version: ImageVersion | None
    targets: list[Target]
    """Not saved yet, and in order: wave by wave, then those that are left out."""
    waves: int

    @property
    def image(self) -> dict[str, Any]:
        version = self.version
        return {"image": version.image.name, "image_version": version.number} if version else {}


def plan(project: Project, wish: RolloutIn) -> Plan:
    version = _version(project, wish)
    selected = _select(project, wish.selection)
    if version:
        for method in {instance.needed_method for instance in selected}:
            intents.check_image(version, method)
    changes_nothing = not wish.again and wish.user_data_bytes() is None
    chosen, left_out = [], []
    for instance in selected:
        reason = obstacle(instance, wish.action, version)
        if version and not reason and changes_nothing and _runs(instance, version):
            reason = f"It has {version} already."
        if reason:
            left_out.append(_target(instance, state=TargetState.SKIPPED, message=reason))
        else:
            chosen.append(instance)
    _check_free(chosen)
    _check_gate(chosen, wish.gate)
    if wish.gate.kind == "call" and version is None:
        _check_callers(chosen)

    size = wish.wave_size or math.ceil(len(chosen) * (wish.wave_percent or 0) / 100) or 1
    cut = waves.cut(chosen, _rack, canary=wish.canary, size=size, per_rack=wish.max_per_rack)
    targets = [
        _target(
            instance, state=TargetState.WAITING, wave=number, held=True, **_cost(instance, wish)
        )
        for number, wave in enumerate(cut, 1)
        for instance in wave
    ]
    targets += left_out
    for position, target in enumerate(targets):
        target.position = position
    return Plan(version, targets, len(cut))


def _version(project: Project, wish: RolloutIn) -> ImageVersion | None:
    if wish.action == RolloutAction.REINSTALL:
        if wish.image is None:
            raise Invalid("A reinstall needs an image.", field="image")
        return catalog.pin(project, wish.image)
    if wish.image or wish.again or wish.user_data_bytes() is not None:
        raise Invalid("Only a reinstall takes an image, user data or `again`.", field="action")
    master.require()
    return None


def _cost(instance: Instance, wish: RolloutIn) -> dict[str, str]:
    if wish.action != RolloutAction.ENCRYPT or instance.node is None:
        return {}
    return {"lost_nic": instance.node.mac, "message": preflight.warning(instance)}


def obstacle(instance: Instance, action: str, version: ImageVersion | None) -> str | None:
    """Why the instance is to be left alone. It is asked again when the instance's turn comes."""
    if version and instance.protected:
        return "It is protected."
    if instance.mount_id:
        return "Its root is a view."
    if instance.state in _SET_ASIDE:
        return f"It is {instance.state}."
    if instance.rescue_password is not None:
        return "It is in rescue."
    if version is None:
        if found := moves.obstacle(instance, action):
            return f"{found[1][0].upper()}{found[1][1:]}."
        if instance.state == InstanceState.FAILED:
            return "It has failed."
        return preflight.unfit_reason(instance)
    try:
        intents.check_node(instance, version, instance.needed_method)
    except Invalid as refusal:
        return refusal.detail
    return None


def _runs(instance: Instance, version: ImageVersion) -> bool:
    # After a reinstall that failed early, the instance names an image that its disk never got.
    source = instance.current or instance
    return source.image_version_id == version.id and instance.state != InstanceState.FAILED


def _has_image(reference: str) -> Q:
    """Judged as in `_runs`. The image may since have been taken from the project's sight."""
    name, _, number = reference.partition("@")
    wanted = {f"image__{'id' if parse_id(name) else 'name'}": name, "number": number}
    versions = ImageVersion.objects.filter(**{key: value for key, value in wanted.items() if value})
    awaited = Q(state=InstanceState.REINSTALLING) | Q(deployment=None)
    deployed = Q(deployment__image_version__in=versions)
    return awaited & Q(image_version__in=versions) | ~awaited & deployed


def _select(project: Project, wish: SelectionIn) -> list[Instance]:
    rows = Instance.objects.filter(project=project)
    lookups = {
        "id__in": wish.instances and _ids(project, wish.instances),
        "tags__contains": wish.tags,
        "spread_group": wish.spread_group,
        f"flavor__{'id' if parse_id(wish.flavor or '') else 'name'}": wish.flavor,
    }
    for place in ("zone", "rack"):
        if name := getattr(wish, place):
            rows = rows.filter(
                Q(**{f"node__{place}": name}) | Q(**{f"machine__host__{place}": name})
            )
    if wish.image:
        rows = rows.filter(_has_image(wish.image))
    rows = rows.filter(**{lookup: value for lookup, value in lookups.items() if value})
    rows = rows.select_related("node").defer("node__bmc_password")
    selected = list(
        rows.prefetch_related("deployment__image_version").order_by("name")[: MAX_TARGETS + 1]
    )
    if not selected:
        raise Invalid("No instance of the project matches.", code="no-match", field="selection")
    if len(selected) > MAX_TARGETS:
        raise Invalid(f"A rollout takes at most {MAX_TARGETS:,} instances.", field="selection")
    return selected


def _ids(project: Project, references: Sequence[str]) -> list[str]:
    known = {}
    for instance_id, name in Instance.objects.filter(project=project).values_list("id", "name"):
        known[name] = known[str(instance_id)] = str(instance_id)
    spelled = [str(parse_id(reference) or reference) for reference in references]
    if missing := next((each for each in spelled if each not in known), None):
        raise NotFound(f"There is no instance {missing!r}.", field="selection.instances")
    return [known[each] for each in spelled]


def _check_free(instances: list[Instance]) -> None:
    held = Target.objects.filter(held=True, instance_id__in=[each.id for each in instances])
    if other := held.select_related("rollout").first():
        raise Conflict(
            f"Rollout {other.rollout}, which is {other.rollout.state}, holds {other.name}. "
            "Let it finish, or cancel it.",
            code="held",
            field="selection",
        )


def _check_gate(instances: list[Instance], gate: gates.HealthGate) -> None:
    _, refusals = gates.addresses([each.id for each in instances] if gate.probes else [])
    if refused := next((each for each in instances if each.id in refusals), None):
        reason = refusals[refused.id]
        raise Invalid(f"{refused} cannot be probed: {reason}. Use a `call` gate.", field="gate")


def _check_callers(instances: list[Instance]) -> None:
    if mute := next((each for each in instances if each.deployment.image_version_id is None), None):
        message = f"{mute} was adopted, so its OS has no ready URL to call. Use another gate."
        raise Invalid(message, field="gate")


def _rack(instance: Instance) -> str:
    place = instance.machine.host if instance.machine else instance.node
    return place.rack if place else ""


def _target(instance: Instance, **columns: object) -> Target:
    node = instance.node.name if instance.node else ""
    return Target(
        instance_id=instance.id, name=instance.name, node=node, rack=_rack(instance), **columns
    )
