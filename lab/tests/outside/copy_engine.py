"""The guest has a device copy memory, and the emulator shows what came of it."""

from falsework_lab.node import qemu

DEVICE = f"/sys/bus/pci/devices/0000:00:{qemu.COPY_ENGINE_SLOT:02x}.0"
# The device's own memory, and a page that Linux leaves unused.
BUFFER, SPARE = 0x40000, 0x8000
START, TOWARDS_MEMORY = 1, 2


def find_in_reserved_memory(server, needle):
    ram_bytes = server.node.hardware.memory_mib << 20
    in_ram = (span for span in server.reserved_memory() if span.stop <= ram_bytes)
    return next(span.start + at for span in in_ram if (at := server.memory(span).find(needle)) > 0)


def copy(server, source, target, length):
    """Returns what is at the target afterwards."""
    server.sh(f"printf '\\006' | dd of={DEVICE}/config bs=1 seek=4 conv=notrunc")
    registers = int(server.sh(f"cat {DEVICE}/resource").split()[0], 16) + 0x80
    for job in ((source, BUFFER, length, START), (BUFFER, target, length, START | TOWARDS_MEMORY)):
        writes = (f"devmem {registers + 8 * at} 32 {value}" for at, value in enumerate(job))
        is_done = f"[ $(($(devmem {registers + 24}) & {START})) = 0 ]"
        server.sh(f"{' && '.join(writes)} && until {is_done}; do sleep 0.1; done")
    return server.memory(range(target, target + length))
