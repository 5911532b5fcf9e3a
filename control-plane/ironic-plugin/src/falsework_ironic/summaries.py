"""What the control plane follows of a node. Ironic's own lists cost far more for each node."""

import threading
from datetime import UTC, datetime
from typing import Any

from ironic.db.sqlalchemy.models import Node
from oslo_db.sqlalchemy import enginefacade
from oslo_utils import timeutils
from sqlalchemy import select

from falsework_ironic.job import notes

_PLAIN = ("uuid", "provision_state", "power_state", "maintenance", "fault", "last_error")
_READ = (*_PLAIN, "updated_at", "instance_info", "driver_internal_info")
_THREAD = threading.local()


def summary(node: Any) -> dict[str, Any]:
    """Part of what Ironic's API shows, under the same names. It holds no secret."""
    request = dict((node.instance_info or {}).get("falsework", {}))
    request.pop("token", None)
    return {
        **{name: getattr(node, name) for name in _PLAIN},
        "updated_at": node.updated_at and node.updated_at.replace(tzinfo=UTC).isoformat(),
        "instance_info": {"falsework": request},
        "driver_internal_info": {"falsework": notes(node) if node.driver_internal_info else {}},
    }


def find(changed_since: str | None, state: str | None) -> list[dict[str, Any]]:
    """In one query, whichever conductors have the nodes."""
    query = select(*(getattr(Node, name) for name in _READ))
    if changed_since:
        moment = timeutils.normalize_time(datetime.fromisoformat(changed_since))
        query = query.where(Node.updated_at >= moment)
    if state:
        query = query.where(Node.provision_state == state)
    with enginefacade.reader.using(_THREAD) as session:
        rows = session.execute(query).all()
    return [summary(row) for row in rows]
