"""Finds an image's digest in a checksum, as people type it or distributions publish it."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

MAX_TEXT_BYTES = 512 * 1024

# Weakest first.
_HEX_DIGITS = {"md5": 32, "sha1": 40, "sha256": 64, "sha512": 128}
_BY_HEX_DIGITS = {digits: algorithm for algorithm, digits in _HEX_DIGITS.items()}
_MAX_LINE = 4096

_DIGEST = r"(?P<digest>[0-9a-f]{16,})"
_ALGORITHM = r"(?P<algorithm>(?:md|sha|blake|rmd|ripemd|sm|whirlpool)[\w/-]{0,10})"
_LINE_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"\\?{_DIGEST}(?:\s+\*?(?P<name>.*))?",  # GNU coreutils, or a bare digest
        rf"\\?{_ALGORITHM} ?\((?P<name>.*)\) ?= ?{_DIGEST}",  # BSD and OpenSSL
        rf"{_ALGORITHM}[\s:=]+{_DIGEST}(?:\s+\*?(?P<name>.*))?",  # typed, and PowerShell's table
    )
]
# Gentoo's files hold BLAKE2b and SHA-512 digests, which only this heading tells apart.
_HEADING = re.compile(rf"# {_ALGORITHM} HASH", re.IGNORECASE)


class ChecksumError(ValueError):
    """The text gives no single usable digest for the image."""


@dataclass(frozen=True)
class Checksum:
    algorithm: str
    digest: str

    def __str__(self) -> str:
        return f"{self.algorithm}:{self.digest}"


@dataclass(frozen=True)
class _Entry:
    algorithm: str
    digest: str
    path: tuple[str, ...]


def decode(content: bytes) -> str:
    """Reads a checksum file's bytes, which PowerShell saves as UTF-16."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8", errors="replace")


def find(text: str, file_path: str = "") -> Checksum:
    """The strongest digest that `text` gives for the file at `file_path`."""
    entries = list(_entries(text))
    if not entries:
        raise ChecksumError(_why_no_digest(text))
    return _strongest(_about(entries, _split(file_path)))


def _entries(text: str) -> Iterator[_Entry]:
    heading = ""
    for line in _message_lines(text):
        if match := _HEADING.fullmatch(line):
            heading = match["algorithm"]
        elif match := next(filter(None, (form.fullmatch(line) for form in _LINE_FORMS)), None):
            digest = match["digest"].lower()
            stated = match.groupdict().get("algorithm") or heading
            algorithm = _canonical(stated) or _BY_HEX_DIGITS.get(len(digest), "")
            name = match["name"] or ""
            yield _Entry(algorithm, digest, _split("" if name == "-" else name))


def _message_lines(text: str) -> Iterator[str]:
    """The lines outside any PGP signature, with dash-escaping undone (RFC 9580, 7.2)."""
    in_signature = False
    for padded in text.replace("\ufeff", "").splitlines():
        line = padded.strip()
        if line.endswith(" PGP SIGNATURE-----"):
            in_signature = line.startswith("-----BEGIN")
        elif not in_signature and len(line) <= _MAX_LINE:
            yield line.removeprefix("- ")


def _canonical(algorithm: str) -> str:
    return algorithm.lower().removesuffix("sum").replace("sha2-", "sha").replace("-", "")


def _split(path: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[/\\]", path) if part not in ("", "."))


def _about(entries: list[_Entry], path: tuple[str, ...]) -> list[_Entry]:
    """The entries whose path ends most like `path`."""
    listed = sorted({entry.path for entry in entries})
    if len(listed) == 1:
        # The image may have been renamed. If it is another file, the digest will say so.
        return entries
    best = max(_shared_ending(entry.path, path) for entry in entries)
    if best > 0:
        return [entry for entry in entries if _shared_ending(entry.path, path) == best]
    names = ", ".join(each[-1] for each in listed[:5] if each)
    more = f" and {len(listed) - 5} more" if len(listed) > 5 else ""
    wanted = path[-1] if path else "a file without a name"
    raise ChecksumError(
        f"The checksum file has no line for {wanted}: it lists {names}{more}. "
        "Give the file its published name, or pass the digest itself."
    )


def _shared_ending(left: tuple[str, ...], right: tuple[str, ...]) -> int:
    pairs = list(zip(reversed(left), reversed(right), strict=False))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _strongest(entries: list[_Entry]) -> Checksum:
    for algorithm, digits in reversed(_HEX_DIGITS.items()):
        digests = {entry.digest for entry in entries if entry.algorithm == algorithm}
        if len(digests) > 1:
            raise ChecksumError(
                f"The checksum file gives {len(digests)} different {algorithm} digests for the "
                "image. Pass the right one itself."
            )
        if digests:
            (digest,) = digests
            if len(digest) != digits:
                raise ChecksumError(
                    f"A {algorithm} digest has {digits} hex digits, and this one has {len(digest)}."
                )
            return Checksum(algorithm, digest)
    kind = entries[0].algorithm or f"{len(entries[0].digest)} hex digits"
    known = ", ".join(f"{name} ({digits})" for name, digits in _HEX_DIGITS.items())
    raise ChecksumError(f"A digest of {kind} cannot be checked. These can, by length: {known}.")


def _why_no_digest(text: str) -> str:
    start = text.replace("\ufeff", "").lstrip()
    if not start:
        return "The checksum is empty."
    if start.startswith("<"):
        return "The checksum file is a web page, not a list of digests."
    if start.startswith("-----BEGIN PGP SIGNATURE"):
        return "The checksum file is only a signature. Pass the file that it signs."
    return (
        "The checksum holds no digest. Expected DIGEST, ALGORITHM:DIGEST, "
        "or lines like 'DIGEST  NAME' or 'SHA256 (NAME) = DIGEST'."
    )
