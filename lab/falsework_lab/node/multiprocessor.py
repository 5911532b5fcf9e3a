"""The table by which an OS finds its CPUs without ACPI (Intel's MultiProcessor Specification 1.4).

OVMF takes its ACPI tables from QEMU, and so has none under Bochs.
"""

import struct

from falsework_lab.errors import LabError

# The firmware's last bytes also show just below 1 MiB, where an OS searches them.
SEARCHED_BYTES = 0x10000
SEARCHED_FROM = 0xF0000
POINTER_BYTES = 16
REVISION = 4
LOCAL_APIC, IO_APIC = 0xFEE00000, 0xFEC00000
PCI_BUS, ISA_BUS = 0, 1
ENABLED, BOOTS = 1, 2
TIMER_IRQ, CASCADE_IRQ = 0, 2
VECTORED, NMI, EXTERNAL = 0, 1, 3


def add_table(firmware: bytes, cpus: int) -> bytes:
    """Puts the table in the firmware's padding."""
    table = _table(cpus)
    searched_at = len(firmware) - SEARCHED_BYTES
    padding = firmware.find(b"\xff" * (3 * POINTER_BYTES + len(table)), searched_at)
    if padding < 0:
        raise LabError("The firmware has no room for a table of CPUs.")
    start = (padding // POINTER_BYTES + 2) * POINTER_BYTES
    address = SEARCHED_FROM + start - searched_at + POINTER_BYTES
    pointer = _summed(struct.pack("<4sIBB6x", b"_MP_", address, 1, REVISION), at=10)
    return firmware[:start] + pointer + table + firmware[start + len(pointer + table) :]


def _table(cpus: int) -> bytes:
    io_apic_id = cpus
    pins = {irq: irq for irq in range(16) if irq != CASCADE_IRQ} | {TIMER_IRQ: CASCADE_IRQ}
    entries = [
        *(
            struct.pack("<4B16x", 0, cpu, 0x14, ENABLED | (BOOTS if cpu == 0 else 0))
            for cpu in range(cpus)
        ),
        struct.pack("<2B6s", 1, PCI_BUS, b"PCI   "),
        struct.pack("<2B6s", 1, ISA_BUS, b"ISA   "),
        struct.pack("<4BI", 2, io_apic_id, 0x11, ENABLED, IO_APIC),
        *(bytes([3, VECTORED, 0, 0, ISA_BUS, irq, io_apic_id, pin]) for irq, pin in pins.items()),
        bytes([4, EXTERNAL, 0, 0, ISA_BUS, 0, 0, 0]),
        bytes([4, NMI, 0, 0, ISA_BUS, 0, 0xFF, 1]),
    ]
    body, header = b"".join(entries), struct.Struct("<4sHBx8s12s6xHI4x")
    names = (b"LAB     ", b"BOCHS       ")
    size = header.size + len(body)
    return _summed(header.pack(b"PCMP", size, REVISION, *names, len(entries), LOCAL_APIC) + body, 7)


def _summed(data: bytes, at: int) -> bytes:
    return data[:at] + bytes([-sum(data) % 256]) + data[at + 1 :]
