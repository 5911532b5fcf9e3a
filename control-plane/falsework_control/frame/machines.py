"""State machines, each written as one table."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from falsework_control.frame.problems import Conflict

State = TypeVar("State", bound=str)


@dataclass(frozen=True)
class Move(Generic[State]):
    sources: Collection[State]
    target: State
    internal: bool = False
    """Made by a reconciler, so never offered to clients as an action."""


@dataclass(frozen=True)
class Machine(Generic[State]):
    noun: str
    moves: Mapping[str, Move[State]]

    def allows(self, state: str, move: str) -> bool:
        return state in self.moves[move].sources

    def actions(self, state: str) -> list[str]:
        """What a client may ask for in this state."""
        return [
            name for name, move in self.moves.items() if state in move.sources and not move.internal
        ]

    def after(self, state: str, move: str) -> State:
        """The state that `move` leads to, or a 409 that says what is allowed instead."""
        if not self.allows(state, move):
            actions = self.actions(state)
            raise Conflict(
                f"The {self.noun} is {state}, which does not allow {move}"
                + (f"; it allows {', '.join(actions)}." if actions else "."),
                code="wrong-state",
                actions=actions,
            )
        return self.moves[move].target
