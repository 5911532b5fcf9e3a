"""Postmark in a VM, on a file service and on Linux's NFS server in another VM."""

import contextlib
import re
import sys
from collections import defaultdict
from collections.abc import Iterator

from falsework_lab import guest, programs, service_vms
from falsework_lab.bench._services.race import tune_card
from falsework_lab.errors import LabError
from falsework_lab.images import tenant, tiny
from falsework_lab.lab import Lab
from falsework_lab.vm import Vm

ROUNDS = 3
# The others have no target, and run once.
REPEATED = ("link", "nfs 3 sync", "nfs 4.2 sync")
# Its own defaults: 500 files of 500 bytes to 9.77 KiB, and 500 transactions.
POSTMARK = "set location /mnt\nrun\nquit"
MEMORY_MIB = 512
# What a VM host gives a tenant's VM where there is no KVM.
TENANT_CPU = "EPYC,-svm"
SERVER = """
modprobe -a virtio_blk crc32c_generic ext4 nfsd; ip link set lo up
mkdir -p /srv /var/lib/nfs/v4recovery; ln -s /run /var/run
touch /var/lib/nfs/etab /var/lib/nfs/rmtab
printf 'root:x:0:0::/:\\n_rpc:x:100:100::/:\\n' >/etc/passwd
printf 'tcp 6 TCP\\nudp 17 UDP\\n' >/etc/protocols
printf 'sunrpc 111/tcp rpcbind portmapper\\nnfs 2049/tcp\\n' >/etc/services; mkdir /run/rpcbind
mount -t ext4 -o noatime /dev/vda /srv; mkdir /srv/sync /srv/async; mount -t nfsd nfsd /proc/fs/nfsd
rpcbind; exportfs -i -o rw,no_root_squash,no_subtree_check,fsid=0 '*:/srv'
number=0
for mode in sync async; do
    number=$((number+1)); mount --bind /srv/$mode /srv/$mode
    exportfs -i -o rw,$mode,no_root_squash,no_subtree_check,fsid=$number "*:/srv/$mode"
done
rpc.mountd --port 20048; rpc.nfsd --grace-time 10 8; sleep 11
"""
VERSIONS = {
    "3": ("/srv", "mountproto=tcp,mountport=20048,port=2049,nolock,noacl"),
    "4.2": ("", "port=2049"),
}


def measure(lab: Lab) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = defaultdict(list)
    vm = _client_of_a_service(lab)
    with _nfs_pair(lab) as (client, server):
        sides = {
            "link": (vm.guest, "falsework-link mount alone /mnt"),
            "link shared": (vm.guest, "falsework-link mount shared /mnt"),
        }
        for version, (root, options) in VERSIONS.items():
            for mode in ("sync", "async"):
                options_here = f"vers={version},proto=tcp,addr={server},noatime,{options}"
                mount = f"mount -t nfs -o {options_here} {server}:{root}/{mode} /mnt"
                sides[f"nfs {version} {mode}"] = client, mount
        for number in range(ROUNDS):
            order = REPEATED if number else tuple(sides)
            for side in reversed(order) if number % 2 else order:
                seconds[side].append(_time(*sides[side]))
                if side.startswith("link"):
                    # No side is timed while another's work is still going on.
                    lab.api.post("views", "shared" if "shared" in side else "alone", "flush")
            print({side: seconds[side][-1] for side in order}, file=sys.stderr)
    return seconds


def _time(client: guest.Guest, mount: str) -> float:
    """On a new mount, and until all is durable."""
    clock = "echo clock $(cut -d' ' -f1 /proc/uptime)"
    said = client.sh(
        f"{mount}; {clock}; echo '{POSTMARK}' | postmark 2>&1; sync /mnt; {clock}; umount /mnt"
    )
    if "Error" in said or "Mixed with transactions" not in said:
        raise LabError(f"Postmark failed after `{mount}`:\n{said[-1000:]}")
    start, end = map(float, re.findall(r"clock (\S+)", said))
    return round(end - start, 2)


def _client_of_a_service(lab: Lab) -> Vm:
    """It has the view `shared` twice, so that neither mount of it gets a lease."""
    lab.api.post(
        "services", json={"name": "postmark", "kind": "file", "memory_bytes": MEMORY_MIB << 20}
    )
    for name in ("alone", "shared"):
        lab.api.post("branches", json={"name": name, "kind": "private"})
        attachment = {"branch": name, "at": "/", "mode": "read-write"}
        lab.api.post("views", json={"name": name, "attachments": [attachment]})
    image = lab.falsework("image", "import", tenant.image(), "--name", "postmark")["id"]
    views = ("alone", "shared", "shared,tag=rival")
    vm = Vm.create(
        lab, "postmark", "--image", image, *(f"--attach={it},service=postmark" for it in views)
    )
    service_vms.install_client(vm)
    return vm


@contextlib.contextmanager
def _nfs_pair(lab: Lab) -> Iterator[tuple[guest.Guest, str]]:
    """A client with the CPU and kernel options of the other, and a server with a service VM's."""
    disk, files = lab.plan.state("host1") / "nfs.raw", tenant.peer_files()
    programs.run("mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", disk, "1G")
    drive = ("-drive", f"if=virtio,format=raw,file={disk}")
    entry = (tiny.FILES / "esp/loader/entries/tiny.conf").read_text()
    with (
        guest.started(
            lab,
            files=files,
            memory_mib=MEMORY_MIB,
            qemu_options=drive,
            kernel_options=f"{guest.KERNEL_OPTIONS} tsc=reliable",
        ) as server,
        guest.started(
            lab,
            files=files,
            memory_mib=MEMORY_MIB,
            qemu_options=("-cpu", TENANT_CPU),
            kernel_options=entry.partition("options ")[2].strip(),
        ) as client,
    ):
        tune_card(client)
        client.sh("modprobe -a nfsv3 nfsv4")
        server.sh(SERVER)
        yield client, tune_card(server)
