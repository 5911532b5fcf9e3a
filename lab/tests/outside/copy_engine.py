"""The guest has a device copy memory, and the emulator shows what came of it."""

import re

from falsework_lab.node import qemu
from falsework_lab.node.qmp import Monitor

DEVICE = f"/sys/bus/pci/devices/0000:00:{qemu.COPY_ENGINE_SLOT:02x}.0"
# The device's own memory, and a page that Linux leaves unused.
BUFFER, SPARE = 0x40000, 0x8000
START, TOWARDS_MEMORY = 1, 2


def memory(server, span):
    """As the emulator has it."""
    file = server.node.folder / "memory"
    with Monitor(server.node.qmp_socket) as monitor:
        monitor.human(f'pmemsave {span.start} {len(span)} "{file}"')
    return file.read_bytes()


def find_in_reserved_memory(server, needle):
    ranges = re.findall(r"^(\w+)-(\w+) : Reserved", server.sh("cat /proc/iomem"), re.M)
    spans = (range(int(start, 16), int(last, 16) + 1) for start, last in ranges)
    in_ram = (span for span in spans if span.stop <= server.node.hardware.memory_mib << 20)
    return next(span.start + at for span in in_ram if (at := memory(server, span).find(needle)) > 0)


def copy(server, source, target, length):
    """Returns what is at the target afterwards."""
    server.sh(f"printf '\\006' | dd of={DEVICE}/config bs=1 seek=4 conv=notrunc")
    registers = int(server.sh(f"cat {DEVICE}/resource").split()[0], 16) + 0x80
    for job in ((source, BUFFER, length, START), (BUFFER, target, length, START | TOWARDS_MEMORY)):
        writes = (f"devmem {registers + 8 * at} 32 {value}" for at, value in enumerate(job))
        is_done = f"[ $(($(devmem {registers + 24}) & {START})) = 0 ]"
        server.sh(f"{' && '.join(writes)} && until {is_done}; do sleep 0.1; done")
    return memory(server, range(target, target + length))
