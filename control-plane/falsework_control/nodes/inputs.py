"""The bodies of requests about nodes."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool, StrictInt

from falsework_control.frame.schemas import In, Name, Reference
from falsework_control.nodes import values
from falsework_control.nodes.models import BootMethod

MOST_NODES_AT_ONCE = 10_000

_ONE_LINE = r"^[^\x00-\x1f\x7f]*$"
Label = Annotated[str, Field(max_length=63, pattern=_ONE_LINE), AfterValidator(str.strip)]
ConductorGroup = Annotated[
    str,
    Field(
        max_length=63,
        pattern=r"^[a-z0-9_.-]*$",
        description="The Ironic conductors that drive it. Empty for those of no group.",
    ),
]
Tag = Annotated[str, Field(max_length=63, pattern=r"^[\w][\w.:=/+-]*$")]
Tags = Annotated[list[Tag], Field(max_length=64), AfterValidator(lambda tags: sorted(set(tags)))]
Mac = Annotated[
    str,
    Field(max_length=64, description="The NIC that the node boots and streams by."),
    AfterValidator(values.mac),
]
BmcAddress = Annotated[
    str,
    Field(max_length=500, description="`https://HOST[/SYSTEM]` for Redfish, or `ipmi://HOST`."),
    AfterValidator(values.bmc_address),
]
Credential = Annotated[str, Field(min_length=1, max_length=255, pattern=_ONE_LINE)]
Authority = Annotated[
    str,
    Field(max_length=32_768, description="The CA that signed the BMC's certificate, in PEM form."),
    AfterValidator(values.authority),
]
Fingerprint = Annotated[
    str,
    Field(max_length=200, description="Pins the BMC's certificate."),
    AfterValidator(values.fingerprint),
]
ConsoleAddress = Annotated[
    str,
    Field(max_length=500, description="`ipmi://HOST[:PORT]`, if not the BMC's host and port 623."),
    AfterValidator(values.console_address),
]
BiosSettings = Annotated[
    dict[
        Annotated[str, Field(min_length=1, max_length=255)],
        StrictBool | StrictInt | Annotated[str, Field(max_length=1000)],
    ],
    Field(max_length=1000),
]


class RootDiskHint(In):
    """All that is given must match, and match one disk. Empty: the smallest of 4 GiB or more."""

    serial: Annotated[str, Field(min_length=1, max_length=255, pattern=_ONE_LINE)] | None = None
    wwn: Annotated[str, Field(max_length=100), AfterValidator(values.wwn)] | None = None
    size_bytes: int | None = Field(None, gt=0, lt=1 << 62, description="Matches within 1%.")


class NodeChange(In):
    name: Name | None = None
    mac: Mac | None = None
    bmc_address: BmcAddress | None = None
    bmc_username: Credential | None = None
    bmc_password: Credential | None = Field(None, repr=False)
    bmc_ca: Authority | None = None
    bmc_certificate_sha256: Fingerprint | None = None
    bmc_insecure: bool | None = Field(None, description="Accept any certificate from the BMC.")
    console_address: ConsoleAddress | None = None
    boot_method: BootMethod | None = None
    zone: Label | None = None
    rack: Label | None = None
    conductor_group: ConductorGroup | None = None
    tags: Tags | None = None
    root_disk: RootDiskHint | None = None

    def columns(self) -> dict[str, Any]:
        """What was given, by the model's names."""
        given = self.model_dump(exclude_none=True)
        if "root_disk" in given:
            given["root_disk_hint"] = given.pop("root_disk")
        return given


class NodeIn(NodeChange):
    name: Name
    mac: Mac
    bmc_address: BmcAddress
    bmc_username: Credential
    bmc_password: Credential = Field(repr=False)


class CommissionIn(In):
    confirm: bool = Field(
        default=False, description="Go on although the node is powered on, or adopted."
    )
    erase: bool = Field(
        default=True, description="False keeps what is on the disks for the first tenant."
    )
    as_is: bool = Field(
        default=False, description="Boot nothing: neither inspect nor erase the node."
    )


class MaintenanceIn(In):
    reason: str = Field(min_length=1, max_length=1000)


class BiosIn(In):
    settings: BiosSettings = Field(description="Replaces the settings that the node is to have.")


class CredentialsIn(In):
    """Chooses the nodes that match every filter given. With none, `all` must be true."""

    nodes: list[Reference] | None = Field(None, min_length=1, max_length=MOST_NODES_AT_ONCE)
    zone: Label | None = None
    rack: Label | None = None
    tag: Tag | None = None
    all: bool = False
    bmc_username: Credential | None = None
    bmc_password: Credential | None = Field(None, repr=False)
