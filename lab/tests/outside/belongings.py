"""What a test of a client brings to the shared lab."""

import os
import secrets

from falsework_lab import images, programs, services
from outside.disks import MIB
from outside.site import imported, small


def unique_name():
    return f"t{secrets.token_hex(4)}"


def public_key(folder):
    key = folder / unique_name()
    programs.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "a comment", "-f", key)
    return key.with_suffix(".pub").read_text()


def disk_file(folder):
    """It imports, and cannot boot."""
    file = folder / f"{unique_name()}.raw"
    file.write_bytes(bytes(4096) + os.urandom(4096))
    return file


def disk_with(folder, files):
    """A disk without a table, whose ext4 holds these files."""
    tree = folder / unique_name()
    for name, content in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(content)
    programs.run("mke2fs", "-q", "-t", "ext4", "-d", tree, f"{tree}.raw", "4M")
    return tree.with_suffix(".raw")


def put_file(api, branch, path, text, **query):
    params = {"path": path, **query}
    api.request("PUT", "branches", branch, "file", params=params, content=text.encode())


def read_file(api, branch, path):
    return api.request("GET", "branches", branch, "content", params={"path": path}).content


def zone_of(site, count, hardware=None):
    """A new zone with that many available nodes, each in a rack of its own."""
    zone = unique_name()
    for rack in range(count):
        site.lab.enrol(site.lab.rack(hardware or small()), zone=zone, rack=f"r{rack}")
    return zone


def diskless_wish(site):
    """For an instance whose root is a view. It gets a node, and could not boot."""
    api, name, zone = site.lab.api, unique_name(), zone_of(site, 1)
    node = site.nodes[-1]
    site.lab.falsework("port", "set", node.name, node.mac(1), "--role", "data")
    api.post("branches", json={"name": name})
    for path in ("/vmlinuz", "/initrd.img"):
        put_file(api, name, path, "not one")
    attachment = {"branch": name, "at": "/", "mode": "read-only"}
    api.post("views", json={"name": name, "attachments": [attachment]})
    return {"name": name, "view": name, "zone": zone, "kernel_arguments": "a=1", "wait_for": "none"}


def vm_site(own_site):
    """Two hosts that can give guarantees, the flavors `small` and `large`, and the view `data`.

    Returns the lab, and the id of an image.
    """
    lab = own_site(vm_hosts=2, only=(*services.FOR_VMS, "serial")).lab
    for host in ("host1", "host2"):
        rates = {"disk_bytes_per_second": 100 * MIB, "network_bytes_per_second": 100 * MIB}
        lab.api.patch("hosts", host, json=rates)
    for name, mib in (("small", 384), ("large", 512)):
        size = {"memory_bytes": mib * MIB, "disk_bytes": 4 * mib * MIB}
        lab.api.post("flavors", json={"name": name, **size})
    lab.api.post("branches", json={"name": "data"})
    attachment = {"branch": "data", "at": "/", "mode": "read-write"}
    lab.api.post("views", json={"name": "data", "attachments": [attachment]})
    return lab, imported(lab, images.image("tiny"))


def node_file(folder, rows):
    lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
    (folder / "rack.csv").write_text("\n".join(lines))
    return folder / "rack.csv"
