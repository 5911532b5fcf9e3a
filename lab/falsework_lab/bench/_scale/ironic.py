"""Enrols the fleet, and deploys it by Ironic's API alone."""

import json
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.db import connection

from falsework_control.nodes import enrolment
from falsework_control.nodes.ironic import gateway, registration
from falsework_control.nodes.models import Node
from falsework_lab import played, programs, scale
from falsework_lab.errors import LabError

CLIENTS = 8
POLL_SECONDS = 2


def enrol(count: int, groups: list[str]) -> None:
    """The product registers one node with Ironic, and SQL copies that for the others."""
    rows = [enrolment.draft(played.enrolment(n, tuple(groups))) for n in range(count)]
    for node in rows:
        node.state, node.plan, node.power = "available", [], "off"
    first, *others = Node.objects.bulk_create(rows)
    registration.register(first)
    statements = [
        "CREATE TEMPORARY TABLE node AS SELECT * FROM nodes",
        "CREATE TEMPORARY TABLE port AS SELECT * FROM ports",
    ]
    for number, node in enumerate(others, 2):
        extra = {
            "falsework_wiring": registration.wiring_digest(node),
            "falsework_access": registration.access_digest(node),
        }
        statements += [
            f"UPDATE node SET id = {number}, uuid = '{node.id}', extra = '{json.dumps(extra)}',"
            f" conductor_group = '{node.conductor_group}',"
            f" driver_info = '{json.dumps(registration.driver_info(node))}'",
            f"UPDATE port SET id = {number}, node_id = {number}, uuid = '{uuid4()}',"
            f" address = '{node.mac}'",
            "INSERT INTO nodes SELECT * FROM node",
            "INSERT INTO ports SELECT * FROM port",
        ]
    programs.run(*scale.MARIADB, "ironic", stdin=";\n".join(statements))
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    make_available()


def make_available() -> None:
    columns = (
        "provision_state = 'available', power_state = 'power off', instance_info = '{}',"
        " driver_internal_info = '{}', updated_at = '2020-01-01'"
    )
    programs.run(*scale.MARIADB, f"--execute=UPDATE nodes SET {columns}", "ironic")


def deploy_directly() -> float:
    """The fewest calls that deploy a node: three, and one list of the waiting for them all."""
    ids = [str(id) for id in Node.objects.values_list("id", flat=True)]
    started, confirmed = time.monotonic(), set[str]()
    with ThreadPoolExecutor(CLIENTS) as starters, ThreadPoolExecutor(CLIENTS) as confirmers:
        calls = [starters.submit(_start, id) for id in ids]
        while int(programs.run(*scale.COUNT_ACTIVE)) < len(ids):
            for id in _waiting() - confirmed:
                confirmed.add(id)
                path = f"nodes/{id}/vendor_passthru/confirm_boot"
                calls.append(confirmers.submit(_insist, "POST", path, {}))
            for call in filter(lambda call: call.done(), calls):
                call.result()
            if time.monotonic() > started + 600 + 5 * len(ids):
                raise LabError("Ironic has not deployed every node.")
            time.sleep(POLL_SECONDS)
    return time.monotonic() - started


def _start(id: str) -> None:
    token = gateway.seal(secrets.token_hex(32))
    job = {"version": 1, "job": str(uuid4()), "key": settings.AOE_PUBLIC_KEY, "token": token}
    _insist("PATCH", f"nodes/{id}", registration.patch({"/instance_info": {"falsework": job}}))
    _insist("PUT", f"nodes/{id}/states/provision", {"target": "active"})


def _insist(method: str, path: str, body: Any) -> None:
    for _ in range(100):
        try:
            gateway.call(method, path, body)
        except (gateway.Busy, gateway.Unavailable):
            time.sleep(0.5)
        else:
            return
    raise LabError(f"Ironic does not take {method} {path}.")


def _waiting() -> set[str]:
    page = gateway.call("GET", "nodes", provision_state="wait call-back", fields="uuid")
    return {node["uuid"] for node in page["nodes"]}
