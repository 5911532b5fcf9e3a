from typing import Literal

from django.db.models import Count
from pydantic import BaseModel, Field

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.accounts.routing import Router, policy
from falsework_control.frame.problems import Conflict
from falsework_control.keys import master, volumes
from falsework_control.keys.models import VolumeKey

KEYS_IN_A_REWRAP = 200

router = Router(tags=["encryption"], read=Role.OPERATOR, write=Role.OPERATOR)


class MasterKeyOut(BaseModel):
    source: Literal["vault", "file"] | None = Field(description="Null if none is set.")
    name: str | None = Field(description="The master key that new volume keys are wrapped under.")
    keys: dict[str, int] = Field(description="How many volume keys each master key holds.")
    stale_keys: int = Field(description="Those under an earlier one, which is still needed.")
    unreadable: dict[str, str] = Field(
        description="Each master key that does not open its volume keys just now, and why."
    )


@router.get("/master-key", response=MasterKeyOut)
def show_master_key(request: Request) -> MasterKeyOut:
    name = master.current_name() if master.source() else None
    keys = dict(VolumeKey.objects.values_list("master").annotate(Count("id")).order_by("master"))
    stale = sum(count for other, count in keys.items() if other != name)
    return MasterKeyOut(
        source=master.source(),
        name=name,
        keys=keys,
        stale_keys=stale,
        unreadable=volumes.unreadable(),
    )


@router.post("/master-key/rotate", response=MasterKeyOut)
def rotate_master_key(request: Request) -> MasterKeyOut:
    """Has Vault make a new version of its key. Rewrap afterwards."""
    master.rotate()
    return show_master_key(request)


@router.post("/master-key/rewrap", response=MasterKeyOut)
@policy(atomic=False)
def rewrap_volume_keys(request: Request) -> MasterKeyOut:
    """Moves up to 200 stale keys under the present master key. No disk or node is touched."""
    volumes.rewrap(KEYS_IN_A_REWRAP)
    state = show_master_key(request)
    if state.name in state.unreadable:
        raise Conflict(
            f"{state.name} does not open every volume key that is stored under its name, so "
            f"destroy no earlier master key. {state.unreadable[state.name]}",
            code="unreadable-key",
        )
    return state
