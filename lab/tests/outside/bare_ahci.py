"""Root in the guest takes the AHCI controller from its driver, and gives it commands by hand."""

import struct

DEVICE = "0000:00:1f.2"
FOLDER = f"/sys/bus/pci/devices/{DEVICE}"
# In memory that Linux leaves unused.
LIST, RECEIVED, TABLE, BUFFER = 0x8000, 0x9000, 0xA000, 0xB000
# The first port's registers.
LIST_AT, RECEIVED_AT, INTERRUPTS, COMMAND, TASK_FILE, ISSUE = 0x0, 0x8, 0x10, 0x18, 0x20, 0x38
START, RECEIVE = 0x1, 0x10
READ, WRITE = 0x25, 0x35


class Port:
    """The root disk is gone from here on, so all that the shell needs must be in memory."""

    def __init__(self, server):
        self._server = server
        server.sh("mount -o remount,ro / && sync && cat /bin/busybox >/dev/null")
        self._registers = int(server.sh(f"sed -n 6p {FOLDER}/resource").split()[0], 16) + 0x100
        server.sh(
            f"echo {DEVICE} >{FOLDER}/driver/unbind"
            f" && printf '\\006' | dd of={FOLDER}/config bs=1 seek=4 conv=notrunc"
        )

    def succeeds(self, opcode, lba, address, kind=0x27):
        """Moves one sector. `kind` is the type of the command's FIS."""
        fis = struct.pack("<BBBxI4xH2x", kind, 0x80, opcode, lba | 0x40 << 24, 1)
        header = struct.pack("<HH4xQ", 5 | (opcode == WRITE) << 6, 1, TABLE)
        memory = {LIST: header, TABLE: fis, TABLE + 0x80: struct.pack("<Q4xI", address, 511)}
        words = [
            (start + 4 * at, word)
            for start, data in memory.items()
            for at, (word,) in enumerate(struct.iter_unpack("<I", data))
        ]
        steps = [
            *((COMMAND, 0), (INTERRUPTS, 0xFFFF_FFFF)),
            *((LIST_AT, LIST), (LIST_AT + 4, 0), (RECEIVED_AT, RECEIVED), (RECEIVED_AT + 4, 0)),
            *((COMMAND, RECEIVE), (COMMAND, RECEIVE | START), (ISSUE, 1)),
        ]
        words += [(self._registers + register, value) for register, value in steps]
        status = self._server.sh(
            "".join(f"devmem {at} 32 {word}; " for at, word in words)
            + f"while [ $(($(devmem {self._registers + INTERRUPTS}))) = 0 ]; do sleep 0.1; done;"
            f" devmem {self._registers + TASK_FILE}"
        )
        return int(status, 16) & 1 == 0
