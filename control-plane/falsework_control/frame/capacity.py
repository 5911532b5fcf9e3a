"""What placing a server and placing a VM have in common."""

from dataclasses import dataclass

from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import Conflict


@dataclass(frozen=True)
class Remaining:
    """The nodes, or the hosts, that passed a filter and all before it."""

    filter: str
    description: str
    nodes: int


class NoCapacity(Conflict):
    code = "no-capacity"

    def __init__(
        self, steps: list[Remaining], preface: str = "No node can take it.", counted: str = "Nodes"
    ) -> None:
        last = next((index for index, step in enumerate(steps) if not step.nodes), len(steps) - 1)
        self.steps, self.counted = steps[: last + 1], counted
        chain = "; ".join(f"{step.description}: {step.nodes}" for step in self.steps)
        filters = [vars(step) for step in self.steps]
        super().__init__(f"{preface} {counted} {chain}.", filters=filters)


def take_turn() -> None:
    """One placement at a time: spread groups hold, and a refusal is never a lost race."""
    lock_until_commit("scheduler")
