"""Limits on what a project may hold. Use is counted from the rows themselves, so cannot drift."""

from collections.abc import Callable
from dataclasses import dataclass

from falsework_control.accounts.models import Project
from falsework_control.frame.locks import lock_until_commit
from falsework_control.frame.problems import Conflict

QUOTAS: dict[str, "Quota"] = {}


@dataclass(frozen=True)
class Quota:
    """Declare one at module level, in the app that owns what it counts."""

    name: str
    used: Callable[[Project], int]
    default: int | None = None
    """The limit until an operator sets one. None is no limit."""

    def __post_init__(self) -> None:
        QUOTAS[self.name] = self

    def limit(self, project: Project) -> int | None:
        limit: int | None = project.quota_limits.get(self.name, self.default)
        return limit

    def is_used_up(self, project: Project) -> bool:
        limit = self.limit(project)
        return limit is not None and self.used(project) >= limit

    def claim(self, project: Project, amount: int = 1) -> None:
        """Call in the transaction that adds the rows, before it does. Rivals wait for its end."""
        limit = self.limit(project)
        if limit is None:
            return
        lock_until_commit(f"quota {project.id}")
        used = self.used(project)
        if used + amount > limit:
            raise Conflict(
                f"The quota of project {project.name} for {self.name} is {limit}: "
                f"{used} in use, and {amount} more asked for.",
                code="quota-exceeded",
                quota=self.name,
            )
