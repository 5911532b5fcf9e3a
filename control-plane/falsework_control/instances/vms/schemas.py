"""The bodies of requests and answers that only VMs have."""

from typing import Annotated, Any
from uuid import UUID

from ninja import Schema
from pydantic import BaseModel, Field, StrictBool

from falsework_control.frame.schemas import NAME_PATTERN, Description, In, Name, Out, Reference
from falsework_control.hosts.models import Machine
from falsework_control.instances.models import Snapshot, SnapshotState
from falsework_control.services.models import ServiceKind


class VmViewIn(In):
    view: Reference
    tag: Annotated[str, Field(max_length=36, pattern=NAME_PATTERN)] | None = Field(
        None, description="What the guest mounts. By default the view's name."
    )
    service: Reference | None = Field(None, description="A file service, in place of virtio-fs.")


VmViews = Annotated[list[VmViewIn], Field(max_length=8)]


class VmViewOut(BaseModel):
    view: str
    tag: str
    service: str | None
    mount_id: UUID


class VmOut(BaseModel):
    host: str
    disk_host: str
    cpu_count: int
    memory_bytes: int
    disk_bytes: int
    unsaved_bytes: int = Field(description="Written since its last snapshot or move.")
    measurement: str | None = Field(description="What its TPM holds of this boot, for a policy.")
    views: list[VmViewOut]
    network_service: str | None

    @classmethod
    def of(cls, machine: Machine) -> dict[str, Any]:
        services = [link.service for link in machine.links.all()]
        by_file_host = {service.file_host_id: service.name for service in services}
        views = [
            {
                "view": each.mount.view.name,
                "tag": each.tag,
                "service": by_file_host.get(each.mount.host_id),
                "mount_id": each.mount_id,
            }
            for each in machine.views.all()
        ]
        return {
            "host": machine.host.name,
            "disk_host": machine.disk.host.name,
            "cpu_count": machine.cpu_count,
            "memory_bytes": machine.memory_bytes,
            "disk_bytes": machine.disk.size_bytes,
            "unsaved_bytes": machine.disk.dirty_bytes,
            "measurement": machine.measurement or None,
            "views": views,
            "network_service": next(
                (s.name for s in services if s.kind == ServiceKind.NETWORK), None
            ),
        }


class ResizeIn(In):
    flavor: Reference = Field(description="Its disk grows to the flavor's, and never shrinks.")


class EquipIn(In):
    """What is left out stays as it was."""

    views: VmViews | None = None
    network_service: Reference | None = Field(None, description="Null gives it a card again.")


class MoveIn(In):
    """With neither host, the scheduler chooses another for both."""

    host: Reference | None = Field(None, description="A running VM is shut down and started there.")
    disk_host: Reference | None = Field(
        None, description="By default `host`. Alone, nothing stops."
    )
    force: StrictBool = Field(False, description="Cut the power without asking the OS first.")


class RollBackIn(In):
    snapshot: Reference


class HostInstallIn(In):
    node: Reference
    image: Reference = Field(description="Debian 12 or later, with cloud-init.")
    network: Reference | None = Field(None, description="Else the default network.")


class SnapshotIn(In):
    name: Name
    instance: Reference
    description: Description = ""


class SnapshotViewOut(Schema):
    tag: str
    view: str = Field(validation_alias="view.name")


class SnapshotOut(Out):
    name: str
    project: str = Field(validation_alias="project.name")
    project_id: UUID
    description: str
    state: SnapshotState
    error: str | None
    instance: str = Field(description="Its name at the time. A snapshot outlasts it.")
    instance_id: UUID
    image: str
    size_bytes: int
    views: list[SnapshotViewOut]

    @staticmethod
    def resolve_error(snapshot: Snapshot) -> str | None:
        return snapshot.error or None

    @staticmethod
    def resolve_image(snapshot: Snapshot) -> str:
        return str(snapshot.image_version)
