"""Reads a file from a web server: exactly the published bytes, from any offset, in small blocks."""

import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import httpx

from falsework_control.accounts import egress
from falsework_control.frame.problems import Invalid

SMALL_FILE_SECONDS = 60

_TIMEOUT = httpx.Timeout(60, connect=15)
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WBITS = zlib.MAX_WBITS | 16
_BLOCK_BYTES = 1024 * 1024
_PEEK_BYTES = 4096
_PASSING_STATUSES = {408, 425, 429, 500, 502, 503, 504}


class DownloadError(Exception):
    """The file cannot be had, and asking again would not help."""


class DownloadInterruptedError(DownloadError):
    """The file cannot be had now."""


@dataclass(frozen=True)
class Body:
    """A file's bytes from `offset`, which is 0 if the server could not resume."""

    offset: int
    blocks: Iterator[bytes]
    total_bytes: int | None
    #: Names this version of the file, so that a later request can resume it. Empty if none can.
    validator: str
    #: The server marks the end only by hanging up, so a cut looks like the end.
    is_unbounded: bool = False


@contextmanager
def fetch(url: str, offset: int = 0, validator: str = "") -> Iterator[Body]:
    """Opens `url`, at `offset` if it is still the file that `validator` names."""
    try:
        if offset and validator:
            resume = {"Range": f"bytes={offset}-", "If-Range": validator}
            with _get(url, resume) as response:
                if body := _resumed(response, offset, validator):
                    yield body
                    return
        with _get(url, {}) as response:
            yield _whole(response)
    except egress.RefusedTarget:
        raise
    except (Invalid, httpx.InvalidURL) as error:
        raise DownloadError(f"The server redirected to a bad address. {error}") from error
    except httpx.TooManyRedirects as error:
        raise DownloadError(f"The server redirected over {egress.MOST_REDIRECTS} times.") from error
    except httpx.TimeoutException as error:
        raise DownloadInterruptedError("The server stopped answering.") from error
    except httpx.TransportError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise DownloadError(f"The server's certificate is not trusted: {error}") from error
        if "without sending complete message body" in str(error):
            raise DownloadInterruptedError(f"The download is truncated: {error}.") from error
        raise DownloadInterruptedError(f"The connection failed: {error}.") from error


def fetch_small(url: str, limit: int) -> bytes:
    content, deadline = bytearray(), time.monotonic() + SMALL_FILE_SECONDS
    with fetch(url) as body:
        for block in body.blocks:
            content += block
            if len(content) > limit:
                raise DownloadError(f"The file is larger than {limit // 1024} KiB.")
            if time.monotonic() > deadline:
                raise DownloadError(f"It took longer than {SMALL_FILE_SECONDS} s.")
    return bytes(content)


@contextmanager
def _get(url: str, headers: dict[str, str]) -> Iterator[httpx.Response]:
    headers = {"Accept-Encoding": "identity", **headers}
    with (
        egress.client() as client,
        client.stream("GET", url, headers=headers, timeout=_TIMEOUT) as response,
    ):
        yield response


def _resumed(response: httpx.Response, offset: int, validator: str) -> Body | None:
    if response.status_code in _PASSING_STATUSES:
        raise _refusal(response)
    span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
    if response.status_code != httpx.codes.PARTIAL_CONTENT or not span or int(span[1]) != offset:
        return None
    # Some servers ignore If-Range, and would splice two versions of the file.
    if _validator(response) != validator:
        return None
    return Body(offset, response.iter_raw(), int(span[2]), validator)


def _whole(response: httpx.Response) -> Body:
    if response.status_code != httpx.codes.OK:
        raise _refusal(response)
    blocks = response.iter_raw()
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    if encoding in ("br", "deflate", "compress", "x-compress"):
        raise DownloadError(f"The server encoded the file with {encoding}, though asked not to.")
    if encoding in ("gzip", "x-gzip"):
        head = _peek(blocks)
        blocks = chain([head], blocks)
        if _is_wrapping(head, response.url.path):
            return Body(0, _gunzip(blocks), None, "")
    is_chunked = "Transfer-Encoding" in response.headers
    length = None if is_chunked else response.headers.get("Content-Length")
    total = None if length is None else int(length)
    return Body(0, blocks, total, _validator(response), total is None and not is_chunked)


def _refusal(response: httpx.Response) -> DownloadError:
    status = response.status_code
    kind = DownloadInterruptedError if status in _PASSING_STATUSES else DownloadError
    return kind(f"{response.url.host} answered {status} {httpx.codes.get_reason_phrase(status)}.")


def _validator(response: httpx.Response) -> str:
    """If-Range takes a strong entity tag or a date (RFC 9110, 13.1.5)."""
    tag = response.headers.get("ETag", "")
    found = tag if tag.startswith('"') else response.headers.get("Last-Modified", "")
    return found if found.isascii() and found.isprintable() else ""


def _peek(blocks: Iterator[bytes]) -> bytes:
    head = b""
    while len(head) < _PEEK_BYTES and (block := next(blocks, None)) is not None:
        head += block
    return head


def _is_wrapping(head: bytes, path: str) -> bool:
    """Whether `Content-Encoding: gzip` was added in transit.

    Many servers say it of a `.gz` file that they send as it is. Undoing that would break the
    file's published checksum.
    """
    try:
        inner = zlib.decompressobj(_GZIP_WBITS).decompress(head, len(_GZIP_MAGIC))
    except zlib.error:
        return False
    return inner == _GZIP_MAGIC or not path.lower().endswith((".gz", ".tgz", ".gzip"))


def _gunzip(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Unlike httpx's decoder, this bounds each block: an image's zeros shrink a thousandfold."""
    stream = zlib.decompressobj(_GZIP_WBITS)
    try:
        for block in blocks:
            pending = block
            while pending:
                if stream.eof:
                    stream = zlib.decompressobj(_GZIP_WBITS)
                yield stream.decompress(pending, _BLOCK_BYTES)
                pending = stream.unused_data if stream.eof else stream.unconsumed_tail
        yield stream.flush()
    except zlib.error as error:
        raise DownloadError(f"The server's gzip encoding is corrupt: {error}.") from error
    if not stream.eof:
        raise DownloadInterruptedError("The download is truncated: its gzip encoding ends early.")
