"""Debian's builds of the peers, only unpacked: installing them would start an NFS server."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from falsework.client import Json
from falsework_lab import cache, guest, network, programs, supervisor
from falsework_lab.images.bootstrap import bootstrap
from falsework_lab.lab import Lab

PACKAGES = ("busybox-static", "nfs-ganesha-vfs", "restic", "rpcbind")
VIRTIOFSD = "/usr/lib/qemu/virtiofsd"
NFS_PORT, MOUNT_PORT = 12049, 12048
GANESHA_SETTINGS = f"""
NFS_CORE_PARAM {{
    Protocols = 3; NFS_Port = {NFS_PORT}; MNT_Port = {MOUNT_PORT};
    Enable_NLM = false; Enable_RQUOTA = false; Enable_UDP = false; Clustered = false;
    Enable_NFS_Stats = false;
}}
NFSV4 {{ Graceless = true; }}
MDCACHE {{ Dir_Chunk = 1024; }}
EXPORT {{
    Export_Id = 1; Path = /srv; Protocols = 3; Transports = TCP;
    Access_Type = RW; Squash = No_Root_Squash; SecType = sys;
    MaxRead = 1048576; MaxWrite = 1048576; PrefRead = 1048576; PrefWrite = 1048576;
    PrefReaddir = 65536;
    FSAL {{ Name = VFS; }}
}}
"""
# Takes the root, the folder to export, and the settings. Ganesha insists on a port mapper.
GANESHA_SCRIPT = """
mount --bind "$1" "$1"; cd "$1"
mount --bind "$2" srv; mount --rbind /dev dev; mount -t proc proc proc; mount -t tmpfs run run
mkdir run/rpcbind run/ganesha
echo "$3" >run/ganesha.conf
exec chroot . /bin/busybox sh -ec '/sbin/rpcbind
    exec /usr/bin/ganesha.nfsd -F -L STDERR -f /run/ganesha.conf'
"""


def root() -> Path:
    archive = bootstrap("peers", PACKAGES, "--variant=extract", "--mode=chrootless")

    def make(folder: Path) -> None:
        for name in ("dev", "proc", "run", "srv", "var/lib/nfs/ganesha"):
            (folder / name).mkdir(parents=True)
        programs.run("tar", "-xf", archive, "--no-same-owner", "--exclude=./dev/*", "-C", folder)
        (folder / "etc/passwd").write_text("root:x:0:0::/:\n_rpc:x:100:100::/:\n")
        (folder / "etc/mtab").symlink_to("/proc/mounts")
        (folder / "var/run").symlink_to("/run")

    return cache.cached("peers", [archive.name], make)


@contextlib.contextmanager
def ganesha(lab: Lab, folder: Path) -> Iterator[Json]:
    """It opens files by their handles, so it joins the lab's network and stays the host's root."""
    command = [
        *(programs.find("nsenter"), "--net", f"--target={supervisor.first_process(lab.plan)}"),
        *(programs.find("unshare"), "--mount", "--pid", "--kill-child"),
        *("sh", "-ec", GANESHA_SCRIPT, "sh", str(root()), str(folder), GANESHA_SETTINGS),
    ]
    with guest.running(lab, "ganesha", command, "NFS SERVER INITIALIZED"):
        ports = f"port={NFS_PORT},mountport={MOUNT_PORT}"
        yield {
            "name": "ganesha",
            "source": f"{network.PROVISIONING_ADDRESS}:/srv",
            "options": f"vers=3,proto=tcp,mountproto=tcp,nolock,noacl,{ports}",
            "socket": None,
        }


@contextlib.contextmanager
def virtiofsd(lab: Lab, folder: Path) -> Iterator[Json]:
    """With `cache=auto` a guest trusts its cache for a second, as it does with the host manager."""
    socket = lab.plan.socket_folder / "virtiofsd"
    options = f"source={folder},cache=auto,sandbox=chroot,no_xattr,no_posix_lock,no_flock"
    command = [VIRTIOFSD, f"--socket-path={socket}", "--thread-pool-size=0", "-o", options]
    with guest.running(lab, "virtiofsd", command, "Waiting for vhost-user socket connection"):
        yield {"name": "virtiofsd", "source": None, "socket": str(socket)}
