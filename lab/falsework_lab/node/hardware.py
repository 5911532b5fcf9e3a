"""What a node is made of, and where its files lie."""

import uuid
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

MIB = 1 << 20
GIB = 1 << 30
MOST_NODES = 200
BMC_USERNAME = "admin"
IPMI_PORTS_FROM = 6230

Controller = Literal["ahci", "nvme", "virtio", "megaraid", "ide"]
BmcProtocol = Literal["redfish", "ipmi"]
IommuMaker = Literal["amd", "intel"]
NicModel = Literal["e1000e", "virtio", "e1000"]


class Disk(BaseModel, frozen=True, extra="forbid"):
    """One disk, and the controller that it hangs on."""

    size_bytes: int = Field(default=4 * GIB, ge=MIB, multiple_of=4096)
    controller: Controller = "ahci"
    sector_size: Literal[512, 4096] = 512
    # Of an NVMe controller, for I/O.
    queue_pairs: int = Field(default=64, ge=1, le=64)
    # It is a further namespace on the NVMe controller of the node's first disk.
    is_namespace: bool = False
    # Every read of this byte fails.
    bad_offset: int | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _can_be_emulated(self) -> Self:
        if self.controller == "ahci" and self.sector_size != 512:
            raise ValueError("QEMU's AHCI disks have 512-byte sectors; 4096 needs NVMe")
        return self


class Hardware(BaseModel, frozen=True, extra="forbid"):
    """A model of server. The first NIC is on the provisioning network, the rest on the tenants'."""

    cpus: int = Field(default=1, ge=1, le=16)
    memory_mib: int = Field(default=1024, ge=256)
    disks: tuple[Disk, ...] = Field(default=(Disk(),), max_length=5)
    nic: NicModel = "e1000e"
    nics: int = Field(default=2, ge=1, le=4)
    svm: bool = True
    # A CPU with VT-x. The node then runs under Bochs, which has few of the other options.
    intel: bool = False
    five_levels: bool = False
    # A root file system with a QEMU that emulates x2APIC, which this node then runs on and has.
    x2apic_qemu: Path | None = None
    # The NICs are functions of one PCI device.
    multi_port: bool = False
    # In firmware's settings for the first NIC. The switch port is not changed.
    vlan: int | None = Field(default=None, ge=1, le=4094)
    # Network boot starts in the card's own iPXE ROM, or else in the firmware's PXE client.
    ipxe_rom: bool = True
    iommu: IommuMaker | None = None
    # QEMU's teaching device, which copies from and to any address that the guest names.
    copy_engine: bool = False
    tpm: bool = False
    # Firmware that can enforce Secure Boot. It does once keys are put in its variables.
    secure_boot: bool = False
    # How the product is to work the BMC. Serial-over-LAN is always IPMI's.
    bmc: BmcProtocol = "redfish"
    serial_over_lan: bool = False

    @model_validator(mode="after")
    def _has_an_emulator(self) -> Self:
        controllers = [disk.controller for disk in self.disks]
        if self.intel and (controllers, self.nic, self.tpm) != (["ide"], "e1000", False):
            raise ValueError("an Intel node has one IDE disk, e1000 cards and no TPM")
        if not self.intel and ("ide" in controllers or self.nic == "e1000"):
            raise ValueError("only an Intel node has IDE or an e1000")
        return self

    @property
    def has_ipmi(self) -> bool:
        return self.bmc == "ipmi" or self.serial_over_lan


class Node(BaseModel, frozen=True):
    """One server of a lab. Its number gives it its name and addresses."""

    number: int = Field(ge=1, le=MOST_NODES)
    hardware: Hardware
    parent_folder: Path
    socket_folder: Path

    @property
    def name(self) -> str:
        return f"node-{self.number}"

    @property
    def uuid(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_OID, f"falsework-lab/{self.name}"))

    @property
    def ipmi_port(self) -> int:
        return IPMI_PORTS_FROM + self.number

    def mac(self, nic: int) -> str:
        return f"52:54:00:fa:{self.number:02x}:{nic:02x}"

    def tap(self, nic: int) -> str:
        """The switch port that a NIC is plugged into."""
        return f"data{self.number}-{nic}" if nic else f"boot{self.number}"

    def disk_serial(self, disk: int) -> str:
        return f"LAB{self.number:03}D{disk}"

    @property
    def folder(self) -> Path:
        return self.parent_folder / self.name

    def disk_file(self, disk: int = 0) -> Path:
        return self.folder / f"disk{disk}.raw"

    @property
    def uefi_variables(self) -> Path:
        return self.folder / "variables.fd"

    @property
    def tpm_state(self) -> Path:
        return self.folder / "tpm"

    @property
    def tpm_socket(self) -> Path:
        return self.socket_folder / f"{self.name}.tpm"

    @property
    def serial_log(self) -> Path:
        return self.folder / "serial.log"

    @property
    def console_socket(self) -> Path:
        return self.socket_folder / f"{self.name}.console"

    @property
    def shell_socket(self) -> Path:
        return self.socket_folder / f"{self.name}.shell"

    @property
    def qmp_socket(self) -> Path:
        """A monitor that the lab leaves free for its user."""
        return self.socket_folder / f"{self.name}.qmp"

    @property
    def debugger_socket(self) -> Path:
        """What Bochs has for a monitor. The node stands still while a client is connected."""
        return self.socket_folder / f"{self.name}.debugger"

    @property
    def power_socket(self) -> Path:
        """The monitor that the power supply holds."""
        return self.socket_folder / f"{self.name}.power"
