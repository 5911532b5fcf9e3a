"""Keeps Ironic's record of a node equal to ours. Ironic's can be lost, and is then made again."""

import hashlib
import hmac
import json
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings

from falsework_control.nodes.ironic import gateway
from falsework_control.nodes.ironic.gateway import View
from falsework_control.nodes.models import Node

IPMI_PORT = 623
_FROZEN = ("wait call-back", "clean wait", "rescue wait")
"""Ironic takes no change to a node in these states, which can last."""


def register(node: Node) -> View:
    """Ironic's view of the node, with its settings as new as Ironic's state allows."""
    wiring, access = wiring_digest(node), access_digest(node)
    view = gateway.view(node.id)
    if view and view.extra.get("falsework_wiring") != wiring:
        forget(node.id)
        view = None
    if view is None:
        body = {"uuid": str(node.id), "extra": {"falsework_wiring": wiring}, **_wiring(node)}
        view = View(**gateway.call("POST", "nodes", body | _group(node)))
    if view.extra.get("falsework_access") == access or view.provision_state in _FROZEN:
        return view
    if view.conductor_group != node.conductor_group:
        # First, since its earlier conductors may be gone, and the port needs one.
        gateway.call("PATCH", f"nodes/{node.id}", patch({"/conductor_group": node.conductor_group}))
    _claim_port(node)
    changes = {"/driver_info": driver_info(node)}
    changes["/extra"] = view.extra | {"falsework_access": access}
    return gateway.changed(gateway.call("PATCH", f"nodes/{node.id}", patch(changes)))


def _claim_port(node: Node) -> None:
    ports = gateway.call("GET", "ports", address=node.mac, fields="node_uuid")["ports"]
    if ports and (owner := UUID(ports[0]["node_uuid"])) != node.id:
        # MACs are unique among our nodes, so that record is out of date.
        forget(owner)
    if not ports or owner != node.id:
        gateway.call("POST", "ports", {"node_uuid": str(node.id), "address": node.mac})


def forget(node_id: UUID) -> None:
    """Removes Ironic's record. The server is not touched."""
    with suppress(gateway.Missing):
        gateway.call("PUT", f"nodes/{node_id}/maintenance", {"reason": "being forgotten"})
        gateway.call("DELETE", f"nodes/{node_id}")


def patch(changes: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"op": "add", "path": path, "value": value} for path, value in changes.items()]


def driver_info(node: Node) -> dict[str, Any]:
    return _access(node, gateway.seal(node.bmc_password))


def wiring_digest(node: Node) -> str:
    return _digest(_wiring(node) | {"mac": node.mac})


def access_digest(node: Node) -> str:
    return _digest(_access(node, node.bmc_password) | _group(node))


def _group(node: Node) -> dict[str, str]:
    return {"conductor_group": node.conductor_group}


def _wiring(node: Node) -> dict[str, Any]:
    """What Ironic does not let change on a node that is deployed."""
    return {
        "driver": "falsework-ipmi" if node.bmc_address.startswith("ipmi:") else "falsework-redfish",
        "boot_interface": f"falsework-{node.boot_method}",
        "deploy_interface": "falsework",
        "console_interface": "ipmitool-socat",
    }


def _access(node: Node, password: str) -> dict[str, Any]:
    bmc = urlsplit(node.bmc_address)
    # Ironic's only text console is IPMI's, so a Redfish BMC is asked for that too.
    ipmi = urlsplit(node.console_address) if node.console_address else bmc
    access: dict[str, Any] = {
        "ipmi_address": ipmi.hostname,
        "ipmi_port": (ipmi.scheme == "ipmi" and ipmi.port) or IPMI_PORT,
        "ipmi_username": node.bmc_username,
        "ipmi_password": password,
    }
    if bmc.scheme == "ipmi":
        return access
    redfish = {
        "redfish_address": f"{bmc.scheme}://{bmc.netloc}",
        "redfish_system_id": bmc.path,
        "redfish_username": node.bmc_username,
        "redfish_password": password,
        "redfish_verify_ca": not node.bmc_insecure,
        "falsework_ca": node.bmc_ca,
        "falsework_certificate_sha256": node.bmc_certificate_sha256,
    }
    return access | {key: value for key, value in redfish.items() if value != ""}


def _digest(values: dict[str, Any]) -> str:
    text = json.dumps(values, sort_keys=True).encode()
    key = settings.IRONIC_SECRET.encode() if "ipmi_password" in values else b""
    return hmac.new(key, text, hashlib.sha256).hexdigest()[:32]
