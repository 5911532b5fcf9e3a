"""How the fleet stands, in numbers."""

from django.db.models import Count
from ninja import Schema

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router
from falsework_control.nodes.models import Node
from falsework_control.nodes.states import NodeState

router = Router(tags=["nodes"], read=Role.OPERATOR)


class NodeStateCountOut(Schema):
    state: NodeState
    count: int


class NodeStatisticsOut(Schema):
    total: int
    maintenance: int
    states: list[NodeStateCountOut]


@router.get("/node-statistics", response=NodeStatisticsOut)
def show_node_statistics(request: Request) -> dict[str, object]:
    """A state that no node is in is left out."""
    nodes = request.caller.visible(Node)
    states = list(nodes.values("state").annotate(count=Count("id")).order_by("state"))
    return {
        "total": sum(row["count"] for row in states),
        "maintenance": nodes.filter(maintenance=True).count(),
        "states": states,
    }
