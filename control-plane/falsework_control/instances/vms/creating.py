"""From a request to a VM that its host is told to start."""

from dataclasses import dataclass, replace
from uuid import uuid4

from falsework_control.accounts import usage
from falsework_control.accounts.callers import Caller
from falsework_control.accounts.models import Project
from falsework_control.frame.problems import Forbidden
from falsework_control.hosts import volumes
from falsework_control.hosts.models import Host
from falsework_control.instances import moves
from falsework_control.instances.inputs import InstanceIn
from falsework_control.instances.models import Deployment, DeployMethod, Instance, Snapshot
from falsework_control.instances.vms import equipment, placing, snapshots
from falsework_control.services.models import Service, ServiceKind


@dataclass(frozen=True)
class Plan:
    caller: Caller
    where: placing.Whereabouts
    views: list[equipment.Wanted]
    network_service: Service | None
    snapshot: Snapshot | None

    @classmethod
    def of(cls, caller: Caller, project: Project, body: InstanceIn) -> "Plan":
        hosts = {}
        for field in ("host", "disk_host"):
            if reference := getattr(body, field):
                if not caller.is_operator:
                    raise Forbidden("Only an operator may choose the host.", field=field)
                hosts[field] = caller.refer(Host, reference, field)
        snapshot = snapshots.find(caller, project, body.snapshot) if body.snapshot else None
        views = equipment.find_views(caller, project, body.views or ())
        if snapshot and body.views is None:
            views = snapshots.views_of(snapshot)
        network = equipment.find_service(
            caller, project, body.network_service, ServiceKind.NETWORK, "network_service"
        )
        services = dict.fromkeys(filter(None, [network, *(each.service for each in views)]))
        where = placing.Whereabouts(hosts.get("host"), hosts.get("disk_host"), list(services))
        return cls(caller, where, views, network, snapshot)

    def carry_out(self, instance: Instance) -> None:
        """For an instance that has been saved, and has its networks."""
        source, views = self.snapshot or instance.image_version, self.views
        assert source
        placing.place(instance, self.where, source.root, source.size_bytes)
        if self.snapshot:
            views = [replace(it, view=snapshots.fork(self.caller, instance, it)) for it in views]
        equipment.set_views(self.caller, instance, views)
        equipment.set_network_service(instance, self.network_service)
        meter(instance)
        _deploy(instance, f"snapshot {self.snapshot}" if self.snapshot else str(source))


def meter(instance: Instance) -> None:
    usage.start(instance, item=f"vm-{instance.flavor.name if instance.flavor else 'any'}")


def reinstall(instance: Instance) -> None:
    """For a machine that is off. Its disk keeps its size, unless the image is larger."""
    version, old = instance.image_version, instance.vm.disk
    assert version
    volumes.replace(instance.vm, old.host, version.root, max(old.size_bytes, version.size_bytes))
    instance.deployment.delete()
    _deploy(instance, str(version))


def _deploy(instance: Instance, source: str) -> None:
    version, machine = instance.image_version, instance.vm
    assert version
    deployment = Deployment.objects.create(
        id=uuid4(),
        instance=instance,
        image_version=version,
        method=DeployMethod.VM,
        method_reason="It is a VM.",
        requested_at=instance.requested_at,
        boot_confirmed=True,
    )
    machine.power_on(
        seed_id=deployment.id,
        firmware=None,
        is_uefi=version.streamable,
        sector_size=version.sector_size,
    )
    moves.move(instance, "deploy", f"Starting {source} on host {machine.host}.", error=None)
