"""Three-way merges, and the conflicts that they leave."""

import functools
import posixpath
from collections.abc import Collection

from django.db.models import Q

from falsework_control.branches import changes, history, trees
from falsework_control.branches.access import Person
from falsework_control.branches.ancestry import Place, junctions
from falsework_control.branches.models import Branch, BranchOperation, BranchVersion, Link
from falsework_control.frame.problems import Conflict, Forbidden, NotFound

MOST_BASES = 16
"""How many common ancestors one merge may combine."""


def merge(
    person: Person, branch: Branch, source: Branch, at: str | None, message: str
) -> BranchVersion:
    """Brings in what the source has changed since the two last met."""
    for side in (branch, source):
        history.require_history(side)
    if source.family_id != branch.family_id:
        # Its files would leave their version ACLs behind, too.
        raise Conflict(
            f"{source} and {branch} have no common ancestor.", code="unrelated", field="source"
        )
    ours, theirs = branch.head, history.version(person, source, at)
    actor = person.actor(branch)
    base = _Bases(branch, actor).root([ours.place], [theirs.place])
    if base == theirs.root:
        return ours
    label = f"{source.name[:52]}-{theirs.number}"
    outcome = trees.merge(actor, base, ours.root, theirs.root, label)
    message = message or f"Merged version {theirs.number} of {source}."
    return changes.commit(person, branch, outcome, BranchOperation.MERGE, message, merged=theirs)


class _Bases:
    """A base is only compared with, and nothing of it is shown, so it needs no right."""

    def __init__(self, branch: Branch, actor: trees.Actor) -> None:
        self._links = Link.within(branch.family_id)
        self._actor = actor.model_copy(update={"unrestricted": True, "revoked": []})
        self._combined = 0

    def root(self, ours: Collection[Place], theirs: Collection[Place]) -> str:
        """The nearest common ancestor. Several that are equally near are merged into one.

        Where none is kept it is the empty tree, against which every difference is a conflict.
        """
        places = [Q(**place._asdict()) for place in junctions(self._links, [ours, theirs])]
        rows = BranchVersion.objects.filter(Q(Q(id=None), *places, _connector=Q.OR))
        nearest = list(rows.order_by("-created_at", "id"))
        if not nearest:
            return trees.empty(self._actor).root
        root, held = nearest[0].root, [nearest[0].place]
        for other in nearest[1:]:
            self._combined += 1
            if self._combined >= MOST_BASES:
                break
            base = self.root(held, [other.place])
            root = trees.merge(self._actor, base, root, other.root, "base").root
            held.append(other.place)
        return root


def conflicts(
    person: Person, branch: Branch, version: BranchVersion, start: int, limit: int
) -> tuple[list[trees.Json], int | None]:
    """One page, without those in directories that the person may not list."""
    actor = person.actor(branch)

    @functools.cache
    def may_list(directory: str) -> bool:
        try:
            return "r" in trees.stat(actor, version.root, directory)["rights"]
        except (Forbidden, NotFound, Conflict):
            return False

    end = start + limit
    page = [one for one in version.conflicts[start:end] if may_list(posixpath.dirname(one["path"]))]
    return page, end if end < len(version.conflicts) else None
