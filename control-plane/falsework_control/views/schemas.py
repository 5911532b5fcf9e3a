import ipaddress
import re
from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Self
from uuid import UUID

from ninja import Field, Schema
from pydantic import AfterValidator, model_validator

from falsework_control.branches.access import Person
from falsework_control.branches.models import BranchKind
from falsework_control.branches.schemas import FilePath
from falsework_control.frame.schemas import Description, In, Name, Out, Reference
from falsework_control.views import access
from falsework_control.views.access import Access
from falsework_control.views.models import (
    TRANSIENT,
    Attachment,
    AttachmentMode,
    FileHost,
    Mount,
    MountProtocol,
    MountState,
)

MOST_ATTACHMENTS = 64
MOST_CLIENTS = 64
MOST_LEVELS = 32
MOST_PATH_BYTES = 512

_ESCAPED_BYTE = re.compile("[\U0010fe80-\U0010feff]")


def _normalized(path: str) -> str:
    """A host keeps every level of every mount's paths in memory."""
    names = [name for name in path.split("/") if name]
    if {".", ".."} & set(names):
        raise ValueError("A path may not hold . or .. as a name")
    if path != (plain := "/" + "/".join(names)):
        raise ValueError(f"Write the path as {plain!r}")
    lengths = [len(_ESCAPED_BYTE.sub("?", name).encode()) for name in names]
    is_long = len(names) > MOST_LEVELS or sum(lengths) + len(names) > MOST_PATH_BYTES
    if is_long or max(lengths, default=0) > 255:
        raise ValueError(
            f"A path may have {MOST_PATH_BYTES} bytes, {MOST_LEVELS} levels, "
            "and 255 bytes in a name"
        )
    return path


def _network(text: str) -> str:
    if "%" in text:
        raise ValueError("An address may not name an interface")
    return str(ipaddress.ip_network(text))


PlainPath = Annotated[FilePath, AfterValidator(_normalized)]
Clients = Annotated[
    list[Annotated[str, Field(max_length=64), AfterValidator(_network)]],
    Field(max_length=MOST_CLIENTS, description="The networks that may use it. Empty means any."),
]


class ViewAttachmentIn(In):
    at: PlainPath = Field(description="Where it appears in the view.")
    branch: Reference | None = Field(None, description="Null is an empty directory.")
    path: PlainPath = Field("/", description="The directory or the single file in the branch.")
    mode: AttachmentMode

    @model_validator(mode="after")
    def has_what_it_attaches(self) -> Self:
        if self.branch is None and self.mode not in TRANSIENT:
            raise ValueError("Only a non-persistent or volatile attachment may have no branch")
        if self.branch is None and self.path != "/":
            raise ValueError("An attachment with no branch takes no path")
        return self


def _apart(attachments: list[ViewAttachmentIn]) -> list[ViewAttachmentIn]:
    for at, count in Counter(one.at for one in attachments).items():
        if count > 1:
            raise ValueError(f"More than one attachment is at {at!r}")
    return attachments


Attachments = Annotated[
    list[ViewAttachmentIn], Field(max_length=MOST_ATTACHMENTS), AfterValidator(_apart)
]


class ViewIn(In):
    name: Name
    description: Description = ""
    attachments: Attachments


class ViewChange(In):
    name: Name | None = None
    description: Description | None = None
    attachments: Attachments | None = Field(None, description="Replaces them all.")


class ViewSnapshotIn(In):
    name: Name
    description: Description = ""
    force: bool = Field(False, description="Go on without the writes of a host that is silent.")


class ViewForkIn(ViewSnapshotIn):
    frozen: bool = Field(False, description="Fork the shared branches too.")


def _is_seen(attachment: Attachment, context: dict[str, Any]) -> bool:
    branch = attachment.branch
    return bool(branch and Person.of(context["request"].caller).rights(branch))


class ViewAttachmentOut(Schema):
    at: str
    branch: str | None = Field(description="Null also if it is gone, or hidden from you.")
    branch_id: UUID | None
    branch_kind: BranchKind | None
    branch_project: str | None
    path: str
    mode: AttachmentMode

    @staticmethod
    def resolve_branch(one: Attachment, context: dict[str, Any]) -> str | None:
        return one.branch.name if one.branch and _is_seen(one, context) else None

    @staticmethod
    def resolve_branch_kind(one: Attachment, context: dict[str, Any]) -> str | None:
        return one.branch.kind if one.branch and _is_seen(one, context) else None

    @staticmethod
    def resolve_branch_project(one: Attachment, context: dict[str, Any]) -> str | None:
        return one.branch.project.name if one.branch and _is_seen(one, context) else None


class ViewOut(Out):
    name: str
    description: str
    project: str = Field(validation_alias="project.name")
    project_id: UUID
    is_snapshot: bool = Field(description="Then its attachments never change.")
    attachments: list[ViewAttachmentOut]


class MountIn(In):
    name: Name
    view: Reference
    host: Reference | None = Field(None, description="By default, the one with the fewest mounts.")
    protocol: MountProtocol = MountProtocol.NFS
    clients: Clients = []
    hoard: bool = Field(False, description="Keep all its files on the host, against an outage.")


class MountChange(In):
    name: Name | None = None
    view: Reference | None = None
    host: Reference | None = None
    clients: Clients | None = None
    hoard: bool | None = None


class MountAttachmentOut(Schema):
    at: str
    mode: AttachmentMode
    access: Access = Field(description="What the branch's ACL and the mode leave it now.")


class MountOut(Out):
    name: str
    project: str = Field(validation_alias="project.name")
    project_id: UUID
    view: str = Field(validation_alias="view.name")
    view_id: UUID
    host: str = Field(validation_alias="host.name")
    user: str | None = Field(None, validation_alias="mandate.user.name")
    protocol: MountProtocol
    clients: list[str]
    hoard: bool
    state: MountState
    hoarded: bool
    attachments: list[MountAttachmentOut]
    source: str | None = Field(description="For NFS. A secret, which only its maker is told.")
    options: str | None = Field(description="For NFS: what `mount -o` takes.")
    socket: str | None = Field(description="For virtio-fs: a path on the host.")

    @staticmethod
    def resolve_attachments(mount: Mount) -> list[dict[str, str]]:
        person = access.maker(mount)
        return [
            {"at": one.at, "mode": one.mode, "access": access.through(one, person)}
            for one in mount.view.attachments.all()
        ]

    @staticmethod
    def resolve_source(mount: Mount, context: dict[str, Any]) -> str | None:
        caller, address = context["request"].caller, mount.host.address
        if mount.protocol != MountProtocol.NFS or not access.is_makers(caller, mount):
            return None
        return f"[{address}]:/{mount.key}" if ":" in address else f"{address}:/{mount.key}"

    @staticmethod
    def resolve_options(mount: Mount) -> str | None:
        if mount.protocol != MountProtocol.NFS:
            return None
        tcp, port = "tcp6" if ":" in mount.host.address else "tcp", mount.host.port
        return f"vers=3,proto={tcp},mountproto={tcp},nolock,port={port},mountport={port}"

    @staticmethod
    def resolve_socket(mount: Mount) -> str | None:
        return mount.socket or None


def _for_operators(value: Any, context: dict[str, Any]) -> Any:
    return value if context["request"].caller.is_operator else None


class FileHostOut(Out):
    """What may be null is told only to operators."""

    name: str
    reachable: bool
    seen_at: datetime
    address: str | None
    port: int | None
    mount_count: int | None
    trouble: str | None = Field(description="Why the writes that it holds cannot land.")

    @staticmethod
    def resolve_address(host: FileHost, context: dict[str, Any]) -> Any:
        return _for_operators(host.address, context)

    @staticmethod
    def resolve_port(host: FileHost, context: dict[str, Any]) -> Any:
        return _for_operators(host.port, context)

    @staticmethod
    def resolve_mount_count(host: FileHost, context: dict[str, Any]) -> Any:
        return _for_operators(vars(host)["mount_count"], context)

    @staticmethod
    def resolve_trouble(host: FileHost, context: dict[str, Any]) -> Any:
        return _for_operators(host.trouble, context)
