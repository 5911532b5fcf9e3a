"""Debian's builds of the programs that use services, and of the NFS server that is their peer."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from falsework_lab import cache, images, programs
from falsework_lab.images import disk, light, tiny
from falsework_lab.images.bootstrap import bootstrap

PACKAGES = ("curl", "nfs-kernel-server", "nginx-light", "postmark", "rpcbind")
IN_IMAGE = ("usr/bin/curl", "usr/bin/postmark", "usr/sbin/nginx")
IN_PEERS = (
    *("sbin/rpcbind", "usr/bin/postmark", "etc/netconfig"),
    *("usr/sbin/exportfs", "usr/sbin/rpc.mountd", "usr/sbin/rpc.nfsd"),
)
PEER_MODULES = ("nfsd", "nfsv4", "ext4", "crc32c_generic", "virtio_blk", "virtio_console")


def image(files: Mapping[str, Path] | None = None) -> Path:
    """`tiny`, with curl, nginx and Postmark, and with `files` at their paths."""
    plain, extra = images.image("tiny"), dict(files or {})

    def make(output: Path) -> None:
        root = output.with_name("root")
        _install(IN_IMAGE, root)
        for path, source in extra.items():
            disk.install(source, root / path.lstrip("/"))
        programs.run("cp", "--sparse=always", plain, output)
        # debugfs refuses what exists, which leaves tiny's own libraries as they are.
        commands = [
            f"mkdir /{path.relative_to(root)}"
            if path.is_dir()
            else f"cd /{path.parent.relative_to(root)}\nwrite {path} {path.name}"
            for path in sorted(root.rglob("*"))
            if not path.is_dir() or path.name == "sbin"
        ]
        place = f"{output}?offset={(1 + tiny.LAYOUT.esp_mib) * disk.MIB}"
        programs.run("debugfs", "-w", "-f", "-", place, stdin="\n".join(commands))

    inputs: list[str | Path] = [
        plain.name,
        _packages().name,
        Path(__file__),
        *extra,
        *extra.values(),
    ]
    return cache.cached("tenant.raw", inputs, make)


def peer_files() -> dict[str, Path]:
    """What a light guest needs to be either end of NFS, or of a link."""

    def make(root: Path) -> None:
        _install(IN_PEERS, root)
        debian = root.with_name("kernel")
        debian.mkdir()
        programs.run(
            "tar", "-xf", tiny.packages(), "--no-same-owner", "-C", debian, "./lib/modules"
        )
        (release,) = (path.name for path in debian.glob("lib/modules/*"))
        programs.run("depmod", "-b", debian, release)
        tiny.install_modules(debian, release, light.MODULES + PEER_MODULES, root)

    root = cache.cached("nfs-peer", [tiny.packages().name, _packages().name, Path(__file__)], make)
    return {f"/{path.relative_to(root)}": path for path in root.rglob("*") if path.is_file()}


def _packages() -> Path:
    return bootstrap("tenants", PACKAGES, "--variant=extract", "--mode=chrootless")


def _install(paths: Iterable[str], root: Path) -> None:
    """Copies each file, and a program with the libraries that Debian's own loader finds for it."""
    debian = root.with_name("debian")
    debian.mkdir()
    programs.run("tar", "-xf", _packages(), "--no-same-owner", "--exclude=./dev/*", "-C", debian)
    libraries = [debian / prefix / "x86_64-linux-gnu" for prefix in ("lib", "usr/lib")]
    loader = libraries[0] / Path(tiny.LOADER).name
    disk.install(loader, root / tiny.LOADER)
    for path in paths:
        disk.install(debian / path, root / path)
        if "bin/" in path:
            search = ("--library-path", ":".join(map(str, libraries)))
            listing = programs.run(str(loader), *search, "--list", debian / path)
            for name, found in re.findall(r"^\s*([^/\s]+) => (\S+)", listing, re.MULTILINE):
                disk.install(Path(found), root / "lib" / name)
