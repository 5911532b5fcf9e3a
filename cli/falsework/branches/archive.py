"""A folder as a stream of pax tar, with all that POSIX knows of its files.

`tarfile` makes the headers. It can write neither holes nor extended attributes by itself.
"""

import errno
import os
import stat
import tarfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path

from falsework.errors import FalseworkError

_BLOCK_BYTES = 1024 * 1024
_TYPES = {
    stat.S_IFREG: tarfile.REGTYPE,
    stat.S_IFDIR: tarfile.DIRTYPE,
    stat.S_IFLNK: tarfile.SYMTYPE,
    stat.S_IFCHR: tarfile.CHRTYPE,
    stat.S_IFBLK: tarfile.BLKTYPE,
    stat.S_IFIFO: tarfile.FIFOTYPE,
}
_IN_A_LAYOUT = {"", "blobs", "index.json", "manifest.json", "oci-layout", "repositories"}

Extent = tuple[int, int]


def of_folder(folder: Path, warn: Callable[[str], None]) -> Iterator[bytes]:
    first_names: dict[tuple[int, int], str] = {}
    pending = [(folder.resolve(), ".")]
    while pending:
        path, name = pending.pop()
        found = path.lstat()
        if stat.S_ISSOCK(found.st_mode):
            warn(f"{path} is a socket, which was left out.")
            continue
        member = _member(path, name, found)
        if member.isdir():
            children = sorted(path.iterdir(), key=lambda child: child.name, reverse=True)
            pending += [(child, f"{name}/{child.name}") for child in children]
        elif found.st_nlink > 1:
            first = first_names.setdefault((found.st_dev, found.st_ino), name)
            if first != name:
                member.type, member.linkname = tarfile.LNKTYPE, first
        if member.isreg():
            yield from _file(path, member)
        else:
            yield _header(member)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _member(path: Path, name: str, found: os.stat_result) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.type, member.mode = _TYPES[stat.S_IFMT(found.st_mode)], stat.S_IMODE(found.st_mode)
    member.uid, member.gid, member.mtime = found.st_uid, found.st_gid, found.st_mtime_ns // 10**9
    if member.issym():
        # `Path.readlink` would tidy the target.
        member.linkname = os.readlink(path)  # noqa: PTH115
    if member.ischr() or member.isblk():
        member.devmajor, member.devminor = os.major(found.st_rdev), os.minor(found.st_rdev)
    member.pax_headers = {"mtime": f"{Decimal(found.st_mtime_ns).scaleb(-9):f}", **_xattrs(path)}
    return member


def _xattrs(path: Path) -> dict[str, str]:
    try:
        names = os.listxattr(path, follow_symlinks=False) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return {}
    records = {}
    for name in sorted(names):
        if name != name.encode(errors="replace").decode():
            raise FalseworkError(f"{path} has an extended attribute whose name is not UTF-8.")
        # As GNU tar does, since a record's key ends at its first "=".
        key = "SCHILY.xattr." + name.replace("%", "%25").replace("=", "%3D")
        value = os.getxattr(path, name, follow_symlinks=False)
        records[key] = value.decode(errors="surrogateescape")
    return records


def _header(member: tarfile.TarInfo) -> bytes:
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _file(path: Path, member: tarfile.TarInfo) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        before = os.fstat(file.fileno())
        extents, table = _extents(file.fileno(), before), b""
        if sum(length for _, length in extents) < before.st_size:
            table = _make_sparse(member, extents, before.st_size)
        member.size = len(table) + sum(length for _, length in extents)
        yield _header(member) + table
        sent = len(table)
        for start, length in extents:
            for offset in range(start, start + length, _BLOCK_BYTES):
                block = os.pread(file.fileno(), min(_BLOCK_BYTES, start + length - offset), offset)
                sent += len(block)
                yield block
        after = os.fstat(file.fileno())
    marks = [(one.st_size, one.st_mtime_ns) for one in (before, after)]
    if sent != member.size or marks[0] != marks[1]:
        raise FalseworkError(f"{path} changed while it was being read.")
    yield bytes(-sent % tarfile.BLOCKSIZE)


def _extents(descriptor: int, found: os.stat_result) -> list[Extent]:
    """Where the file holds data."""
    if found.st_blocks * 512 >= found.st_size:
        return [(0, found.st_size)]
    extents, end = [], 0
    while end < found.st_size:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                break
            return [(0, found.st_size)]
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        extents.append((start, end - start))
    return extents


def _make_sparse(member: tarfile.TarInfo, extents: list[Extent], size: int) -> bytes:
    """GNU's sparse format 1.0. Returns the table that goes before the data."""
    records = {"major": "1", "minor": "0", "name": member.name, "realsize": str(size)}
    member.pax_headers = {
        **member.pax_headers,
        **{f"GNU.sparse.{key}": value for key, value in records.items()},
    }
    member.name = "GNUSparseFile.0/file"
    rows = [*extents, (size, 0)]
    table = "".join([f"{len(rows)}\n", *(f"{start}\n{length}\n" for start, length in rows)])
    return table.encode() + bytes(-len(table) % tarfile.BLOCKSIZE)


def is_oci_layout(path: Path) -> bool:
    """Whether a folder, or a tar that Python can read, is one and holds nothing else."""
    if path.is_dir():
        tops = {child.name for child in path.iterdir()}
        return "oci-layout" in tops and tops <= _IN_A_LAYOUT
    if not path.is_file():
        return False
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                top = member.name.removeprefix(".").lstrip("/").partition("/")[0]
                if top == "oci-layout" or top not in _IN_A_LAYOUT:
                    return top == "oci-layout"
    except (tarfile.TarError, EOFError, OSError):
        pass  # The store will say what is wrong with it.
    return False
