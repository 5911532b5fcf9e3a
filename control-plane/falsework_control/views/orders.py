"""What a host is to serve: its mounts, with their makers' present rights, and their trees."""

import functools
import hashlib
from uuid import UUID

from falsework_control.accounts.quotas import Quota
from falsework_control.branches.models import Branch, BranchKind
from falsework_control.branches.quotas import BRANCH_BYTES
from falsework_control.branches.trees import Actor
from falsework_control.views import access
from falsework_control.views.documents import AttachmentOrder, MountOrder, TreeOrder
from falsework_control.views.models import TRANSIENT, Attachment, AttachmentMode, Mount, Scratch
from falsework_control.views.quotas import NON_PERSISTENT_BYTES

SHORT_DELAY_SECONDS = 3
LONG_DELAY_SECONDS = 60
"""For trees that no other client is expected to watch."""

_NOBODY = Actor(id="nobody", principals=[], revoked=[], unrestricted=False)


class Orders:
    """The caller holds collection off until it has recorded the roots of `trees`."""

    def __init__(self, mounts: list[Mount]) -> None:
        self.trees: dict[UUID, TreeOrder] = {}
        self.writable: set[UUID] = set()
        self._is_used_up = functools.cache(Quota.is_used_up)
        self._scratches = _scratches(mounts)
        self.mounts = [self._mount(mount) for mount in mounts]
        text = "".join(mount.model_dump_json() for mount in self.mounts)
        self.digest = hashlib.sha256(text.encode()).hexdigest()[:32]

    def _mount(self, mount: Mount) -> MountOrder:
        person = access.maker(mount)
        attachments, branches = [], []
        for one in mount.view.attachments.all():
            order = AttachmentOrder(
                at=one.at, tree=None, path=one.path, access=access.through(one, person)
            )
            attachments.append(order)
            if order.access == "none":
                continue
            is_direct = one.branch and one.mode not in TRANSIENT
            tree = self._branch(one.branch) if one.branch and is_direct else self._own(mount, one)
            order.tree, self.trees[tree.id] = tree.id, tree
            if order.access == "write":
                self.writable.add(tree.id)
            if one.branch:
                branches.append(one.branch)
        return MountOrder(
            id=mount.id,
            key=mount.key,
            protocol=mount.protocol,
            clients=mount.clients,
            hoard=mount.hoard,
            writer=str(mount.mandate_id or ""),
            actor=person.actor(*branches) if person else _NOBODY,
            attachments=attachments,
        )

    def _branch(self, branch: Branch) -> TreeOrder:
        is_watched = branch.kind in (BranchKind.SHARED, BranchKind.UNVERSIONED)
        return TreeOrder(
            id=branch.id,
            keep="branch",
            root=branch.head.root,
            origin=branch.head.root,
            delay=SHORT_DELAY_SECONDS if is_watched else LONG_DELAY_SECONDS,
            full=self._is_used_up(BRANCH_BYTES, branch.project),
        )

    def _own(self, mount: Mount, attachment: Attachment) -> TreeOrder:
        tree_id = mount.tree_id(attachment)
        origin = attachment.branch.head.root if attachment.branch else mount.empty_root
        is_kept = attachment.mode == AttachmentMode.NON_PERSISTENT
        return TreeOrder(
            id=tree_id,
            keep="mount" if is_kept else "host",
            root=self._scratches.get(tree_id) or origin,
            origin=origin,
            delay=LONG_DELAY_SECONDS,
            full=is_kept and self._is_used_up(NON_PERSISTENT_BYTES, mount.project),
        )


def _scratches(mounts: list[Mount]) -> dict[UUID, str]:
    """Gives each non-persistent attachment its row, drops the others, and returns their roots."""
    wanted = {
        mount.tree_id(one): mount
        for mount in mounts
        for one in mount.view.attachments.all()
        if one.mode == AttachmentMode.NON_PERSISTENT
    }
    roots = dict(Scratch.objects.filter(mount__in=mounts).values_list("id", "root"))
    if stale := roots.keys() - wanted.keys():
        Scratch.objects.filter(id__in=stale).delete()
    missing = [Scratch(id=one, mount=mount) for one, mount in wanted.items() if one not in roots]
    Scratch.objects.bulk_create(missing, ignore_conflicts=True)
    return roots
