"""Each node runs an instance, with an address and its VMM's last report, as in a full fleet."""

from collections import defaultdict
from collections.abc import Iterator
from ipaddress import ip_network
from typing import Any

from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone

from falsework_control.accounts.models import Project
from falsework_control.images.models import Image, ImageVersion
from falsework_control.instances.models import Deployment, Flavor, Instance
from falsework_control.instances.schemas import FillProgressOut
from falsework_control.networks.models import Address, Attachment, Network, Subnet
from falsework_control.nodes.models import Node

GIB = 1 << 30
ADDRESSES = ip_network("198.18.0.0/15")
PROJECTS = ("default", "second", "third", "fourth", "fifth")
PROGRESS = {
    **{name: GIB for name in FillProgressOut.model_fields if name != "reported_at"},
    "map": "bd.0" * 256,
    "map_fill": "8" * 1024,
}


def grow_to(count: int) -> None:
    projects = [Project.objects.get_or_create(name=name)[0] for name in PROJECTS]
    network = Network.objects.get_or_create(name="fleet")[0]
    subnet = network.subnets.get_or_create(cidr=str(ADDRESSES))[0]
    flavor = Flavor.objects.get_or_create(name="standard")[0]
    version = ImageVersion.objects.first() or _image(projects[0])

    tables: dict[Any, list[Model]] = defaultdict(list)
    for number in range(Node.objects.count(), count):
        for row in _server(number, projects[number % len(projects)], flavor, version, subnet):
            tables[type(row)].append(row)
    with transaction.atomic():
        for model, rows in tables.items():
            model.objects.bulk_create(rows, batch_size=500)
    with connection.cursor() as cursor:
        # Else autovacuum would do it in mid-measurement.
        cursor.execute("VACUUM ANALYZE")


def _image(project: Project) -> ImageVersion:
    image = Image.objects.create(project=project, name="debian", visibility="public")
    sizes = dict.fromkeys(("size_bytes", "export_bytes", "data_bytes"), GIB)
    return image.versions.create(number=1, sector_size=512, streamable=True, **sizes)


def _server(
    number: int, project: Project, flavor: Flavor, version: ImageVersion, subnet: Subnet
) -> Iterator[Model]:
    now = timezone.now()
    macs = [f"52:54:{port:02x}:{number.to_bytes(3).hex(':')}" for port in range(2)]
    instance = Instance(
        name=f"web-{number}",
        project=project,
        image_version=version,
        flavor=flavor,
        state="running",
        ssh_keys={"deploy": "ssh-ed25519 " + "A" * 68},
        user_data=bytes(2048),
        tags=["web"],
    )
    instance.node = Node(
        name=f"node-{number}",
        state="in-use",
        holder=instance.id,
        power="on",
        zone=f"zone-{number % 3}",
        rack=f"rack-{number // 40}",
        tags=["ssd", "25g"] if number % 4 else ["gpu"],
        mac=macs[0],
        macs=macs,
        bmc_address=f"https://bmc-{number}.example/redfish/v1/Systems/1",
        bmc_username="falsework",
        bmc_password="not a real one",
        inspected_at=now,
        cpu_count=64,
        memory_bytes=512 * GIB,
        root_disk_bytes=960 * GIB,
    )
    finished = dict.fromkeys(("filled_at", "vmm_left_at", "bare_metal_at"), now)
    attachment = Attachment(
        instance_id=instance.id, project=project, network=subnet.network, position=0
    )
    yield from (instance.node, instance, attachment)
    yield Deployment(
        instance=instance,
        image_version=version,
        method="stream",
        method_reason="The node and the image support streaming.",
        progress=PROGRESS,
        **dict.fromkeys(("requested_at", "started_at", "reported_at"), now),
        **(finished if number % 7 else {}),
    )
    yield Address(
        project=project,
        subnet=subnet,
        address=str(ADDRESSES[number + 1]),
        kind="ephemeral",
        attachment=attachment,
    )
