"""Editions of `tiny` that run their user data, as a cloud image would."""

import shutil

from falsework_lab import images, programs
from outside import tiny
from outside.disks import RawDisk

BOOT_SCRIPT = "/etc/init.d/rcS"
MOUNT_CONFIG_DRIVE = """
modprobe -qa vfat nls_cp437 nls_ascii nls_utf8
mount -t vfat -o ro "$(findfs LABEL=config-2)" /mnt
cd /mnt/openstack/latest
"""
RUN_USER_DATA = "[ ! -e user_data ] || sh user_data\n"
# The VMM hides the first NIC, so in a streamed guest eth0 is the tenant's.
GO_ONLINE = r"""
ip address add "$(sed -n 's/.*"ip_address": *"\([0-9.]*\).*/\1/p' network_data.json)/24" dev eth0
ip link set eth0 up
"""


def edition(folder, name, *, panics=False, online=False):
    """A raw image whose /etc/edition holds its name. Without an init, its kernel panics."""
    image = RawDisk(shutil.copy(images.image("tiny"), folder / f"{name}.raw"))
    seeding = MOUNT_CONFIG_DRIVE + (GO_ONLINE if online else "") + RUN_USER_DATA
    (folder / "script").write_bytes(image.file(tiny.ROOT, BOOT_SCRIPT) + seeding.encode())
    (folder / "script").chmod(0o755)
    (folder / "edition").write_text(name)
    commands = [
        *("cd /etc", "write edition edition", "cd init.d", "rm rcS", "write script rcS"),
        *(["cd /sbin", "rm init"] if panics else []),
    ]
    file_system = f"{image.path}?offset={image.partition(tiny.ROOT).start}"
    programs.run("debugfs", "-w", "-f", "-", file_system, stdin="\n".join(commands), cwd=folder)
    return image.path
