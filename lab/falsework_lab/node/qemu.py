"""The QEMU command line of a node."""

import os
from collections.abc import Iterator
from pathlib import Path

from falsework_lab.node.hardware import Disk, Hardware, Node
from falsework_lab.node.qmp import Monitor

PROGRAM = "qemu-system-x86_64"
FIRMWARE = Path("/usr/share/OVMF/OVMF_CODE_4M.fd")
SECURE_FIRMWARE = FIRMWARE.with_suffix(".secboot.fd")
USB_SLOT = 0x10
RAID_SLOT = 0x11
COPY_ENGINE_SLOT = 0x12
FIRST_NIC_SLOT = 0x03
FIRST_DISK_SLOT = 0x08
NIC_DEVICES = {"e1000e": "e1000e", "virtio": "virtio-net-pci"}


def command(node: Node, medium: Path | None = None, bios_order: str | None = None) -> list[str]:
    """QEMU starts paused, and exits at a reset so that the BMC can act before the next boot."""
    hardware = node.hardware
    # VMware's port comes only with the keyboard controller.
    i8042 = "on" if hardware.x2apic_qemu else "off"
    return [
        *(_with_x2apic(hardware.x2apic_qemu) if hardware.x2apic_qemu else (PROGRAM,)),
        *("-name", node.name, "-uuid", node.uuid),
        *("-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-S"),
        *("-machine", f"q35,smm={'on' if hardware.secure_boot else 'off'},i8042={i8042}"),
        *("-accel", "tcg"),
        *("-cpu", _cpu(hardware)),
        *("-smp", str(hardware.cpus), "-m", str(hardware.memory_mib)),
        *(("-device", f"{hardware.iommu}-iommu") if hardware.iommu else ()),
        *(_copy_engine() if hardware.copy_engine else ()),
        *(("-boot", f"order={bios_order}") if bios_order else _uefi(node)),
        *(_tpm(node) if hardware.tpm else ()),
        *_disks(node),
        *(_virtual_cd(medium) if medium else ()),
        *_nics(node),
        *("-chardev", f"{_socket('console', node.console_socket)},{_log(node.serial_log)}"),
        *("-device", "isa-serial,index=0,chardev=console"),
        *("-chardev", _socket("shell", node.shell_socket)),
        *("-device", "isa-serial,index=3,chardev=shell"),
        *("-chardev", _socket("qmp", node.qmp_socket), "-mon", "qmp,mode=control"),
        *("-chardev", _socket("power", node.power_socket), "-mon", "power,mode=control"),
    ]


def keep_cpus_on_one_core(node: Node, monitor: Monitor) -> None:
    """Whenever any CPU loads its FPU state, QEMU rewrites a word of the first CPU's flags with no
    lock (`cpu_clear_ignne`). That word also says whether nested paging is on. So if two CPUs run
    at once, an exit or an entry of the first is now and then half undone, and the machine resets.
    """
    if node.hardware.cpus > 1:
        cores = sorted(os.sched_getaffinity(0))
        for cpu in monitor.call("query-cpus-fast"):
            os.sched_setaffinity(cpu["thread-id"], {cores[node.number % len(cores)]})


def _cpu(hardware: Hardware) -> str:
    features = "+svm,+npt" if hardware.svm else "-svm"
    features += ",+x2apic,-hypervisor" if hardware.x2apic_qemu else ""
    return f"EPYC,{features}{',+la57' if hardware.five_levels else ''}"


def _with_x2apic(root: Path) -> Iterator[str]:
    libraries = root / "usr/lib/x86_64-linux-gnu"
    yield from (f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries))
    yield from (f"{root}/usr/bin/{PROGRAM}", "-L", f"{root}/usr/share/qemu")
    # With no IOMMU in sight, Linux takes up x2APIC only on a platform that it knows to allow that.
    yield from ("-smbios", "type=1,serial=VMware")


def _copy_engine() -> Iterator[str]:
    yield from ("-device", f"edu,addr={COPY_ENGINE_SLOT:x},dma_mask=0xffffffff")


def _uefi(node: Node) -> list[str]:
    is_secure = node.hardware.secure_boot
    code = SECURE_FIRMWARE if is_secure else FIRMWARE
    return [
        *(("-global", "driver=cfi.pflash01,property=secure,value=on") if is_secure else ()),
        *("-drive", f"if=pflash,format=raw,readonly=on,file={code}"),
        *("-drive", f"if=pflash,format=raw,file={_quote(node.uefi_variables)}"),
        *("-fw_cfg", "name=opt/org.tianocore/IPv6PXESupport,string=n"),
    ]


def tpm_command(node: Node) -> list[str]:
    """The node's TPM, which ends when QEMU does."""
    # Its options have no way to quote a comma, which the lab's folder may have.
    swtpm = ["env", f"--chdir={node.tpm_state}", "swtpm", "socket", "--tpm2", "--tpmstate", "dir=."]
    return [*swtpm, "--ctrl", f"type=unixio,path={node.tpm_socket}", "--terminate"]


def _tpm(node: Node) -> Iterator[str]:
    yield from ("-chardev", f"socket,id=tpm,path={_quote(node.tpm_socket)}")
    yield from ("-tpmdev", "emulator,id=tpm,chardev=tpm", "-device", "tpm-crb,tpmdev=tpm")


def _disks(node: Node) -> Iterator[str]:
    if any(disk.controller == "megaraid" for disk in node.hardware.disks):
        yield from ("-device", f"megasas-gen2,id=raid,addr={RAID_SLOT:x}")
    for index, disk in enumerate(node.hardware.disks):
        slot, serial = f"addr={FIRST_DISK_SLOT + index:x}", f"serial={node.disk_serial(index)}"
        device = {
            "ahci": f"ide-hd,bus=ide.{index},{serial}",
            "nvme": f"nvme,id=nvme{index},{slot},{serial},max_ioqpairs={disk.queue_pairs}",
            "virtio": f"virtio-blk-pci,{slot},{serial}",
            "megaraid": f"scsi-hd,bus=raid.0,scsi-id={index},{serial}",
        }[disk.controller]
        if disk.is_namespace:
            device = f"nvme-ns,bus=nvme0,nsid={index + 1}"
        yield "-drive"
        yield (
            f"if=none,id=disk{index},format=raw,{_medium(disk, node.disk_file(index))}"
            ",discard=unmap,detect-zeroes=unmap"
        )
        yield "-device"
        yield (
            f"{device},drive=disk{index}"
            f",logical_block_size={disk.sector_size},physical_block_size={disk.sector_size}"
        )


def _medium(disk: Disk, path: Path) -> str:
    if disk.bad_offset is None:
        return f"file={_quote(path)}"
    rule = "file.inject-error.0"
    return (
        f"file.driver=blkdebug,file.image.filename={_quote(path)}"
        f",{rule}.event=read_aio,{rule}.iotype=read,{rule}.sector={disk.bad_offset // 512}"
    )


def _virtual_cd(medium: Path) -> Iterator[str]:
    """A USB drive, as a real BMC presents it."""
    yield from ("-drive", f"if=none,id=cd,format=raw,media=cdrom,file={_quote(medium)}")
    yield from ("-device", f"qemu-xhci,addr={USB_SLOT:x}", "-device", "usb-storage,drive=cd")


def _nics(node: Node) -> Iterator[str]:
    for index in range(node.hardware.nics):
        place = f"{FIRST_NIC_SLOT + index:x}"
        if node.hardware.multi_port:
            place = f"{FIRST_NIC_SLOT:x}.{index},multifunction=on"
        yield "-netdev"
        yield f"tap,id=nic{index},ifname={node.tap(index)},script=no,downscript=no"
        yield "-device"
        yield (
            f"{NIC_DEVICES[node.hardware.nic]},netdev=nic{index},mac={node.mac(index)},addr={place}"
        )


def _socket(name: str, path: Path) -> str:
    return f"socket,id={name},path={_quote(path)},server=on,wait=off"


def _log(path: Path) -> str:
    return f"logfile={_quote(path)},logappend=on"


def _quote(path: Path) -> str:
    return str(path).replace(",", ",,")
