from datetime import datetime
from typing import Annotated, Self
from uuid import UUID

from ninja import Schema
from pydantic import BaseModel, Field, StrictBool, model_validator

from falsework_control.accounts.callers import Request
from falsework_control.accounts.roles import Role
from falsework_control.frame.schemas import In, Label, Labels, Name, Out, Reference
from falsework_control.instances.inputs import Force, UserDataIn
from falsework_control.rollouts.gates import HealthGate
from falsework_control.rollouts.models import PauseAfter, Rollout
from falsework_control.rollouts.states import (
    MACHINE,
    Action,
    PauseCause,
    RolloutAction,
    RolloutState,
    TargetState,
)

MAX_TARGETS = 10_000

Some = Annotated[int, Field(ge=1, le=MAX_TARGETS)]


class SelectionIn(In):
    """The project's instances that meet every condition given."""

    all: StrictBool = Field(False, description="Needed to select with no condition.")
    instances: list[Reference] | None = Field(None, min_length=1, max_length=MAX_TARGETS)
    tags: Labels = []
    image: str | None = Field(
        None,
        pattern=r"^[\w.-]{1,63}(@[0-9]{1,9})?$",
        description="The image that they have now; `NAME@N` for one version of it.",
    )
    flavor: Reference | None = None
    zone: Label | None = None
    rack: Label | None = None
    spread_group: Name | None = None

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("Give a condition, or ask for all of the project's instances")
        return self


class RolloutIn(UserDataIn):
    """Without user data, each instance keeps its own."""

    name: Name
    action: RolloutAction = RolloutAction.REINSTALL
    image: Reference | None = Field(
        None, description="To reinstall with: a name or an id; `NAME@N` for an earlier version."
    )
    selection: SelectionIn
    again: StrictBool = Field(False, description="Also those that have this version already.")
    force: Force = False
    canary: int = Field(
        1, ge=0, le=MAX_TARGETS, description="The first wave's size. Any failure in it pauses."
    )
    wave_size: Some | None = Field(None, description="Else `wave_percent`, else one at a time.")
    wave_percent: int | None = Field(None, ge=1, le=100, description="Rounded up.")
    max_per_rack: Some | None = Field(None, description="In one wave.")
    gate: HealthGate = Field(default_factory=lambda: HealthGate.model_validate({}))
    failure_budget: int = Field(0, ge=0, le=MAX_TARGETS, description="One more than this pauses.")
    pause_after: PauseAfter = PauseAfter.NEVER

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.wave_size and self.wave_percent:
            raise ValueError("Give wave_size or wave_percent, and not both")
        return self


class ResumeIn(In):
    retry: StrictBool = Field(False, description="Try those that failed again, not accept them.")


class RolloutTargetOut(Schema):
    instance_id: UUID
    name: str
    node: str
    rack: str
    lost_nic: str = Field(description="The MAC of the card that its OS loses to the VMM, if any.")
    wave: int | None = Field(description="From 1. Null if it was left out from the start.")
    state: TargetState
    message: str = Field(description="What it waits for, or why it failed or was skipped.")
    began_at: datetime | None
    ended_at: datetime | None


class RolloutPreviewOut(BaseModel):
    image: str | None
    image_version: int | None
    waves: int
    targets: list[RolloutTargetOut]


class RolloutCountsOut(BaseModel):
    waiting: int
    reinstalling: int
    restarting: int
    checking: int
    converting: int = Field(description="Back at work, while their disks are converted.")
    healthy: int
    failed: int
    skipped: int
    cancelled: int


class RolloutOut(Out):
    name: str
    project: str
    project_id: UUID
    action: RolloutAction
    image: str | None
    image_version: int | None
    state: RolloutState
    pause_cause: PauseCause | None
    message: str = Field(description="What last changed its state.")
    actions: list[Action] = Field(description="What the caller may ask of it now.")
    wave: int = Field(description="The wave in hand, or the next one.")
    waves: int
    has_canary: bool = Field(description="Wave 1 is the canary.")
    counts: RolloutCountsOut
    gate: HealthGate
    failure_budget: int
    pause_after: PauseAfter
    force: bool
    ended_at: datetime | None

    @staticmethod
    def resolve_project(rollout: Rollout) -> str:
        return rollout.project.name

    @staticmethod
    def resolve_image(rollout: Rollout) -> str | None:
        return rollout.image or None

    @staticmethod
    def resolve_pause_cause(rollout: Rollout) -> str | None:
        return rollout.pause_cause or None

    @staticmethod
    def resolve_actions(rollout: Rollout, context: dict[str, Request]) -> list[str]:
        may_act = context["request"].caller.may(Role.MEMBER, rollout.project_id)
        return MACHINE.actions(rollout.state) if may_act else []

    @staticmethod
    def resolve_counts(rollout: Rollout) -> dict[str, int]:
        return {state: getattr(rollout, state) for state in TargetState.values}
