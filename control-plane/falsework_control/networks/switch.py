"""Runs the operator's hook, which sets the switch ports that a node is cabled to."""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import asdict
from datetime import timedelta
from typing import Any, Literal
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from falsework_control.events.timeline import record
from falsework_control.frame.environment import PREFIX
from falsework_control.networks import ports, wiring
from falsework_control.networks.links import Link, PortRole
from falsework_control.networks.models import SwitchChange
from falsework_control.nodes.models import Node

Stage = Literal["boot", "bare-metal", "release"]

REQUEST_VERSION = 1
LONGEST_PAUSE_SECONDS = 60
_KEPT_OUTPUT_BYTES = 500


class SwitchHookError(Exception):
    """The hook has failed until its deadline. The message is fit for a tenant to read."""


def set_ports(node: Node, instance_id: UUID, stage: Stage, *, uses_vmm: bool) -> bool:
    """Whether the switch is now set for the stage. If not, call again: at most one run is made."""
    if not settings.SWITCH_HOOK:
        return True
    request = json.dumps(_request(node, instance_id, stage, uses_vmm), default=str).encode()
    change, now = _change_for(node, request), timezone.now()
    if change.done or now < change.next_attempt_at:
        return change.done
    # Saved first: a run that is cut short has undone the last change, and must be repeated.
    change.attempts += 1
    change.released_instance_id = instance_id if stage == "release" else None
    change.save()
    failure = _run(stage, request)
    if failure is None:
        change.done = True
        change.save()
        record(node, "switch-set", f"Its switch ports were set for {stage}.", stage=stage)
        return True
    record(node, "switch-failed", f"The switch hook {failure}", stage=stage)
    now = timezone.now()
    if now - change.started_at >= timedelta(seconds=settings.SWITCH_HOOK_DEADLINE):
        if stage != "release":
            change.delete()
        raise SwitchHookError(
            f"The node's switch ports could not be set for {stage}, in {change.attempts} attempts. "
            "Operators find the cause in the node's events."
        )
    change.next_attempt_at = now + timedelta(seconds=min(2**change.attempts, LONGEST_PAUSE_SECONDS))
    change.save()
    return False


def retry_releases() -> None:
    """A node that keeps a tenant's networks cannot boot to be erased or commissioned."""
    owed = SwitchChange.objects.filter(done=False, node__holder=None)
    for node_id in owed.exclude(released_instance_id=None).values_list("node_id", flat=True):
        # Read again, since the hooks before it may have taken minutes.
        change = owed.filter(node_id=node_id).first()
        if change and change.released_instance_id:
            with contextlib.suppress(SwitchHookError):
                set_ports(change.node, change.released_instance_id, "release", uses_vmm=False)


def _change_for(node: Node, request: bytes) -> SwitchChange:
    digest, now = hashlib.sha256(request).hexdigest(), timezone.now()
    return SwitchChange.objects.filter(node=node, request_digest=digest).first() or SwitchChange(
        node=node,
        request_digest=digest,
        done=False,
        attempts=0,
        started_at=now,
        next_attempt_at=now,
    )


def _request(node: Node, instance_id: UUID, stage: Stage, uses_vmm: bool) -> dict[str, Any]:
    """The whole state that every port should be in, so that the hook needs no memory."""
    links: list[Link] = []
    if stage != "release":
        # A node that was never inspected has no data port yet. A later call sets it.
        with contextlib.suppress(wiring.WiringError):
            links = wiring.plan(node, instance_id, uses_vmm=uses_vmm)
    carried = {mac: link.segments for link in links for mac in link.macs}
    described = []
    for port in ports.describe(node):
        provisioning = port.role == PortRole.BOOT and stage != "bare-metal"
        segments = [] if provisioning else carried.get(port.mac, [])
        described.append(
            {
                **port.model_dump(include={"mac", "switch_port", "role", "bond", "bond_mode"}),
                "provisioning": provisioning,
                "networks": [asdict(segment) for segment in segments],
            }
        )
    return {
        "version": REQUEST_VERSION,
        "stage": stage,
        "instance_id": instance_id,
        "node": {"id": node.id, "name": node.name, "zone": node.zone, "rack": node.rack},
        "ports": described,
    }


def _run(stage: Stage, request: bytes) -> str | None:
    """How the hook failed, as the rest of a sentence; or None."""
    environment = {name: text for name, text in os.environ.items() if not name.startswith(PREFIX)}
    # Output goes to a file: a pipe would be held open by whatever the hook leaves running.
    with tempfile.TemporaryFile() as output:
        try:
            hook = subprocess.Popen(
                [settings.SWITCH_HOOK, stage],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            return f"cannot be started: {error}."
        with hook:
            try:
                hook.communicate(request, timeout=settings.SWITCH_HOOK_TIMEOUT)
            except subprocess.TimeoutExpired:
                os.killpg(hook.pid, signal.SIGKILL)
                return f"was stopped after {settings.SWITCH_HOOK_TIMEOUT} s."
        if hook.returncode == 0:
            return None
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT_BYTES))
        last_words = output.read(_KEPT_OUTPUT_BYTES).decode(errors="replace").strip()
        return f"ended with status {hook.returncode}: {last_words or 'no output'}"
