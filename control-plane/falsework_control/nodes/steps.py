"""What can be done to a node, through Ironic.

Each step is safe to repeat and never sleeps. It returns True when it is done, and False to be
called again soon, which it also does while Ironic is away. It raises `NodeFault` when its retries
are spent. Call steps outside any transaction.
"""

import base64
import gzip
from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from falsework_control.frame.records import only_row
from falsework_control.images import store
from falsework_control.nodes import allocation, digests, hardware, lifecycle, polls, rescued_disk
from falsework_control.nodes.ironic import gateway, plans
from falsework_control.nodes.ironic.driver import Attempts, NodeFault, drive
from falsework_control.nodes.ironic.gateway import View
from falsework_control.nodes.ironic.plans import DONE, WAIT, Decision
from falsework_control.nodes.models import BOOT_STEP, Export, Node, Verb

__all__ = ["NodeFault"]

BOOTS_WITHOUT_ANSWER = 2
BOOT_REST_SECONDS = 30


class NoAnswer(NodeFault):
    """The node was powered on, and the pre-boot stage was never heard from."""


def boot_vmm(node: Node, export: Export) -> bool:
    """Boots the VMM, from any state. Done when it has asked for its orders."""
    step, job = export.boot_step, str(export.id)
    contacted = Export.objects.filter(id=export.id, contacted_at__isnull=False)
    if contacted.exists():
        node.attempts.filter(step=step).delete()
        return True

    def plan(view: View, attempts: Attempts) -> Decision:
        decision = plans.deploy(view, job, _vmm_info(export, running=False))
        started = attempts.get("active")
        if started and polls.aoe_is_away(node.rack):
            # The node keeps asking, and gets its whole time once somebody can answer.
            node.attempts.filter(id=started.id).update(sent_at=timezone.now())
            raise gateway.Unavailable("The AoE server is away.")
        patience = timedelta(seconds=settings.BOOT_TIMEOUT)
        if view.job != job or view.provision_state not in ("wait call-back", "active"):
            # The node may have asked while Ironic failed; then it must not be rebooted.
            return WAIT if contacted.exists() else decision
        if timezone.now() < (started.sent_at if started else export.created_at) + patience:
            return WAIT
        if contacted.exists():
            # It has asked just now, and that has deleted the attempts.
            return WAIT
        if started and started.count >= BOOTS_WITHOUT_ANSWER:
            raise NoAnswer(
                f"The node was powered on, but did not ask for orders in {settings.BOOT_TIMEOUT} s."
                f" Check that it boots UEFI by {node.boot_method}, that {node.mac} is on the"
                " provisioning network, and that the AoE server runs."
            )
        return plans.reach(view, "available")

    return drive(node, step, plan)


def rest_while_booting(node: Node) -> float | None:
    """How long Ironic can go unasked, if it has just been told to boot the VMM.

    A server takes minutes over that, and the VMM's first report wakes whoever waits for it. So does
    `health.observe`, if the deployment fails.
    """
    boots = node.attempts.filter(step__startswith=BOOT_STEP, request="active")
    return BOOT_REST_SECONDS if boots.filter(count=1, cause="").exists() else None


def confirm_boot(node: Node) -> bool:
    """Ends Ironic's `wait call-back`."""
    export = Export.objects.filter(node=node).first()
    if export is None:
        return True
    info = _vmm_info(export, running=True)
    return drive(node, "confirm", lambda view, _: plans.confirm_boot(view, str(export.id), info))


def offer_vmm(node: Node, *, just_booted: bool = False) -> bool:
    """Confirms the boot, and makes every later one start the VMM. The node is not rebooted.

    `just_booted`: Ironic is likely to be waiting for this, which saves a look.
    """
    export = only_row(Export.objects.filter(node=node))
    if export is None:
        return True

    def plan(view: View, _: Attempts) -> Decision:
        return plans.offer_vmm(view, _vmm_info(export, running=True))

    return drive(node, "confirm", plan, plans.CONFIRM_BOOT if just_booted else None)


def offer_view(node: Node, id: UUID) -> bool:
    """Makes every later boot fetch a view's kernel from falsework-boot. It is not rebooted."""
    if not _expose(node):
        return False
    info = {"falsework": {"version": 1, "job": str(id), "view": True, "key": "", "running": True}}
    return drive(node, "confirm", lambda view, _: plans.offer_vmm(view, info))


def lapsed_offers(exports: Mapping[UUID, UUID]) -> set[UUID]:
    """Of these exports, by their nodes' ids, those that are known to need `offer_vmm`."""
    if not (exports and (key := settings.AOE_PUBLIC_KEY)):
        return set()
    lapsed = set(exports.values())
    try:
        for view in gateway.deployed():
            if (export := exports.get(view.uuid)) and plans.offers_vmm(view, str(export), key):
                lapsed.discard(export)
    except (gateway.Unavailable, gateway.Busy, gateway.Refused):
        return set()
    return lapsed


def boot_from_disk(node: Node) -> bool:
    """Makes every later boot start from the disk. The node is not rebooted."""
    return confirm_boot(node) and drive(node, "disk", lambda view, _: plans.boot_from_disk(view))


def _vmm_info(export: Export, *, running: bool) -> dict[str, Any]:
    if not settings.AOE_PUBLIC_KEY:
        raise gateway.Unavailable("FALSEWORK_AOE_PUBLIC_KEY is not set.")
    job = {"version": 1, "job": str(export.id), "key": settings.AOE_PUBLIC_KEY, "running": running}
    has_os = export.verb == Verb.STREAM and not export.root
    return {"falsework": job | {"token": gateway.seal(export.token), "has_os": has_os}}


def deploy_direct(node: Node, id: UUID, root: str, config_drive: bytes, bios_boot: bool) -> bool:
    """Has Ironic's agent write the whole image, then starts it."""
    if (sha256 := digests.sha256(root)) is None or not _expose(node):
        return False
    info = {
        "falsework": {"version": 1, "job": str(id)},
        "deploy_interface": "direct",
        "image_source": store.disk_url(root),
        "image_type": "whole-disk",
        "image_disk_format": "raw",
        "image_os_hash_algo": "sha256",
        "image_os_hash_value": sha256,
        "capabilities": {"boot_mode": "bios" if bios_boot else "uefi"},
        **_root_device(node),
    }
    drive_text = base64.b64encode(gzip.compress(config_drive)).decode()

    def plan(view: View, _: Attempts) -> Decision:
        decision = plans.deploy(view, str(id), info, tries=2, configdrive=drive_text)
        has_ended = decision is DONE or view.provision_state == "deploy failed"
        if has_ended and "configdrive" in view.instance_info:
            # It holds the tenant's user data, which Ironic would keep in clear. A retry resends it.
            body = [{"op": "remove", "path": "/instance_info/configdrive"}]
            return plans.Request("update", "PATCH", "", body, tries=None, instant=True)
        return decision

    return drive(node, f"direct {id}", plan)


def _expose(node: Node) -> bool:
    """Notes that a tenant's OS is about to have the disks, with no VMM to say so."""
    if not node.needs_erase or node.zeroed_disks:
        try:
            with lifecycle.locked(node) as fresh:
                allocation.expose(fresh)
                allocation.take_zeroed(fresh)
        except lifecycle.Superseded:
            return False
    return True


def _root_device(node: Node) -> dict[str, Any]:
    """The root disk in the terms of Ironic's hints."""
    hint = node.root_disk_hint
    if node.inventory:
        try:
            disk = hardware.root_disk(node)
        except hardware.RootDiskError as error:
            raise NodeFault(str(error)) from None
        hint = {"serial": disk.serial, "wwn": disk.wwn, "size_bytes": disk.size_bytes}
        if len(node.inventory["disks"]) == 1:
            # Linux may spell the serial number otherwise, and there is nothing to tell apart.
            return {"root_device": {"size": f"< {2**30}"}}
    for key in ("serial", "wwn"):
        if hint.get(key):
            return {"root_device": {key: f"s== {hint[key].lower()}"}}
    if not hint:
        return {}
    # Ironic compares sizes in GiB, fractions included.
    least, most = (hint["size_bytes"] / 2**30 * (1 + s * hardware.SIZE_TOLERANCE) for s in (-1, 1))
    return {"root_device": {"size": f"<range-in> [ {least:f} {most:f} ]"}}


def set_power(node: Node, on: bool, soft: bool = False) -> bool:
    """Powering on first restores the boot override. A soft power-off asks the OS, for ever."""
    request = "power_on" if on else "shut down" if soft else "power off"

    def plan(view: View, attempts: Attempts) -> Decision:
        return plans.set_power(view, on=on, soft=soft, asked=request in attempts)

    return drive(node, "power", plan)


def rescue(node: Node, password: str) -> bool:
    """Boots Ironic's agent, which then lets the user `rescue` in by SSH."""

    def plan(view: View, _: Attempts) -> Decision:
        if view.provision_state in plans.UNDEPLOYED:
            raise NodeFault(
                "Ironic has lost its record of the deployment, and rescues only what it deployed."
            )
        return plans.rescue(view, password, rescued_disk.kernel_arguments(node, password))

    return drive(node, "rescue", plan)


def unrescue(node: Node) -> bool:
    return drive(node, "unrescue", plans.unrescue)


def end_rescue(node: Node) -> bool:
    """Leaves the node off, and set to boot from its disk."""
    return drive(node, "end rescue", plans.end_rescue)


def open_console(node: Node) -> tuple[str, int] | None:
    """Where the serial console listens for its one client, or None to be called again."""
    if not drive(node, "console", lambda view, _: plans.set_console(view, enabled=True)):
        return None
    try:
        console = gateway.call("GET", f"nodes/{node.id}/states/console")["console_info"]
    except (gateway.Unavailable, gateway.Busy, gateway.Refused):
        return None
    address = urlsplit(console["url"] if console else "")
    return (address.hostname, address.port) if address.hostname and address.port else None


def close_console(node: Node) -> bool:
    return drive(node, "console", lambda view, _: plans.set_console(view, enabled=False))
