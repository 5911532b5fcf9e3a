"""The gateway to the image store. Nothing else in the control plane speaks to it."""

import functools
import hashlib
import hmac
import json
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from email.utils import parsedate_to_datetime
from typing import Any, Literal
from uuid import UUID

import httpx
from django.conf import settings
from pydantic import BaseModel

from falsework_control.frame import logs
from falsework_control.frame.problems import Conflict, Invalid, NotFound, Unavailable
from falsework_control.images.checksums import Checksum

_DAY_SECONDS = 24 * 60 * 60
_BLOCK_BYTES = 1024 * 1024
_PROBE_SECONDS = 3
_NAMES_AT_ONCE = 256
_COLLECTION_TIMEOUT = httpx.Timeout(3600, connect=5)


class StoreUnavailableError(Unavailable):
    """The store gave no usable answer. Ask again later."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"The image store {cause}.", code="store-unavailable", retry_after=2)


class DamagedError(StoreUnavailableError):
    """An object that the request needs is missing from the store, or has rotted."""

    def __init__(self) -> None:
        super().__init__("holds a damaged copy of this; `falsework store scrub` tells more")


class StoreRefusalError(Exception):
    """The store understood the request, and will never do it."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class OffsetGapError(Exception):
    """The store holds less of the upload than was thought, as it may after a crash."""


@contextmanager
def as_problems() -> Iterator[None]:
    """Makes the store's refusal the API's."""
    try:
        yield
    except StoreRefusalError as refusal:
        text = str(refusal)
        kind = {"bad-request": Invalid, "no-such-file": NotFound}.get(refusal.code, Conflict)
        code = None if kind is Invalid else refusal.code
        raise kind(f"{text[:1].upper()}{text[1:]}.", code=code) from refusal


class Disk(BaseModel):
    """What the store made of an upload."""

    root: str
    size_bytes: int
    export_bytes: int
    data_bytes: int
    format: str
    compression: str | None
    partition_table: str
    sector_size: int
    streamable: bool
    warnings: list[str]


class Refusal(BaseModel):
    code: str
    message: str


class Upload(BaseModel):
    state: Literal["receiving", "importing", "done", "failed"] = "receiving"
    received_bytes: int = 0
    stage: str | None = None
    done_bytes: int = 0
    total_bytes: int | None = None
    error: Refusal | None = None
    result: Disk | None = None


def upload(upload_id: UUID) -> Upload:
    """How far an upload has come. One that the store does not know has received nothing."""
    with _call("GET", f"/uploads/{upload_id}", allow=httpx.codes.NOT_FOUND) as response:
        return Upload.model_validate_json(response.read()) if response.is_success else Upload()


def append(upload_id: UUID, offset: int, blocks: Iterator[bytes], total: int | None) -> Upload:
    """Adds bytes at `offset`. Those that the store already holds are skipped."""
    query = {"offset": offset} if total is None else {"offset": offset, "total": total}
    try:
        with _call("PUT", f"/uploads/{upload_id}", params=query, content=blocks) as response:
            return Upload.model_validate_json(response.read())
    except StoreRefusalError as refusal:
        if refusal.code == "offset-gap":
            raise OffsetGapError from refusal
        raise


def start_import(upload_id: UUID, checksum: Checksum | None) -> Upload:
    body = {"checksum": vars(checksum) if checksum else None}
    with _call("POST", f"/uploads/{upload_id}/import", json=body) as response:
        return Upload.model_validate_json(response.read())


def drop(upload_id: UUID) -> None:
    """Forgets an upload, and stops its import."""
    with _call("DELETE", f"/uploads/{upload_id}") as response:
        response.read()


def clock() -> datetime:
    with _call("GET", "/health", timeout=_PROBE_SECONDS) as response:
        return parsedate_to_datetime(response.headers["Date"])


def read(root: str, offset: int, length: int) -> bytes:
    return b"".join(stream(root, offset, length))


def stream(root: str, offset: int, length: int) -> Iterator[bytes]:
    """A range of a raw disk, in small blocks."""
    if length > 0:
        span = {"Range": f"bytes={offset}-{offset + length - 1}"}
        with _call("GET", f"/disks/{root}", headers=span) as response:
            yield from response.iter_raw(_BLOCK_BYTES)


def extents(root: str, offset: int) -> tuple[list[dict[str, int]], int | None]:
    """One page of a disk's runs of data, and the offset at which the next page begins."""
    with _call("GET", f"/disks/{root}/extents", params={"offset": offset}) as response:
        page = json.loads(response.read())
        return page["extents"], page["next"]


def unchanged(root: str, base: str, runs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Of these runs of chunks, in their order, the parts that a disk shares with `base`."""
    with _call("POST", f"/disks/{root}/unchanged", json={"base": base, "runs": runs}) as response:
        return list(json.loads(response.read())["runs"])


def adopt_disk(root: str, base: str) -> bool:
    """Whether the store has all of a disk that a host has built from `base`."""
    options = {"json": {"base": base}, "timeout": _COLLECTION_TIMEOUT}
    with _call("POST", f"/disks/{root}/adopt", httpx.codes.CONFLICT, **options) as response:
        response.read()
        return response.is_success


def look_inside(root: str, verb: Literal["list", "diff", "search"], **wish: Any) -> dict[str, Any]:
    """Asks about the files in a disk's partitions."""
    with _call("POST", f"/disks/{root}/files/{verb}", json=wish) as response:
        return dict(json.loads(response.read()))


def read_inside(root: str, **wish: Any) -> tuple[int, Iterator[bytes]]:
    """The length of a file in a disk, and its bytes in small blocks."""

    def length_then_blocks() -> Iterator[Any]:
        with _call("POST", f"/disks/{root}/files/read", json=wish) as response:
            yield int(response.headers["Content-Length"])
            yield from response.iter_raw(_BLOCK_BYTES)

    parts = length_then_blocks()
    return next(parts), parts


def ask_trees(route: str, body: dict[str, Any], seconds: float) -> bytes:
    """The JSON that a route under `/trees` answers within that time."""
    timeout = httpx.Timeout(seconds, connect=5)
    with _call("POST", f"/trees{route}", json=body, timeout=timeout) as response:
        return response.read()


def stream_trees(route: str, body: dict[str, Any]) -> tuple[str | None, Iterator[bytes]]:
    """The length, if known, and the blocks of a long answer. A refusal is raised at once."""
    call = ExitStack()
    response = call.enter_context(_call("POST", f"/trees{route}", json=body))

    def blocks() -> Iterator[bytes]:
        with call:
            yield from response.iter_raw(_BLOCK_BYTES)

    return response.headers.get("Content-Length"), blocks()


def begin_collection() -> str:
    """Gives its id. The store spares what it takes in from now on."""
    with _call("POST", "/collections") as response:
        return str(json.loads(response.read())["id"])


def collect(collection_id: str, roots: Iterable[str]) -> int:
    """Frees all that no root and no upload holds, and returns how many bytes that was."""
    path = f"/collections/{collection_id}"
    with _call("PUT", path, json={"roots": list(roots)}, timeout=_COLLECTION_TIMEOUT) as response:
        return int(json.loads(response.read())["freed_bytes"])


def combine_packs() -> int:
    """The part of a collection that drops no object. Returns the bytes that were freed."""
    with _call("POST", "/packs/combine", timeout=_COLLECTION_TIMEOUT) as response:
        return int(json.loads(response.read())["freed_bytes"])


def packs() -> list[tuple[UUID, int]]:
    """The id and the size of each, once no collection runs."""
    with _call("GET", "/packs", timeout=_COLLECTION_TIMEOUT) as response:
        return [(UUID(it["id"]), it["bytes"]) for it in json.loads(response.read())["packs"]]


def read_pack(pack_id: UUID) -> Iterator[bytes]:
    with _call("GET", f"/packs/{pack_id}") as response:
        yield from response.iter_raw(_BLOCK_BYTES)


def absorb_pack(blocks: Iterator[bytes]) -> None:
    """Durably adds the objects of any store's pack."""
    with _call("POST", "/packs", content=blocks, timeout=_COLLECTION_TIMEOUT) as response:
        response.read()


def has_objects(names: list[str]) -> bool:
    """For small objects, such as roots."""
    grant = {"Authorization": f"Bearer {sign_grant('objects')}"}
    for first in range(0, len(names), _NAMES_AT_ONCE):
        body = bytes.fromhex("".join(names[first : first + _NAMES_AT_ONCE]))
        with _call("POST", "/objects/fetch", 404, content=body, headers=grant) as response:
            response.read()
            if not response.is_success:
                return False
    return True


def free_bytes() -> int:
    with _call("GET", "/usage", timeout=_PROBE_SECONDS) as response:
        return int(json.loads(response.read())["free_bytes"])


def start_scrub(roots: Iterable[str]) -> dict[str, Any]:
    with _call("POST", "/scrub", json={"roots": list(roots)}) as response:
        return dict(json.loads(response.read()))


def scrub() -> dict[str, Any]:
    """The report of the last scrub, which may still be running."""
    with _call("GET", "/scrub") as response:
        return dict(json.loads(response.read()))


def is_set_up() -> bool:
    return bool(settings.STORE_URL and settings.STORE_SECRET)


def sign_grant(subject: str) -> str:
    """The right to read one root, or to fetch and add `objects`, for at least a day.

    Its text changes only at midnight, UTC.
    """
    claim = f"v1.{subject}.{(int(time.time()) // _DAY_SECONDS + 2) * _DAY_SECONDS}"
    signature = hmac.new(settings.STORE_SECRET.encode(), claim.encode(), hashlib.sha256)
    return f"{claim}.{signature.hexdigest()}"


def disk_url(root: str) -> str:
    """Where a client with no credentials of its own can fetch the raw disk."""
    return f"{settings.STORE_URL.rstrip('/')}/v1/disks/{root}?grant={sign_grant(root)}"


@functools.cache
def _client(url: str, secret: str) -> httpx.Client:
    return httpx.Client(
        base_url=f"{url.rstrip('/')}/v1",
        headers={"Authorization": f"Bearer {secret}"},
        timeout=httpx.Timeout(120, connect=5),
        trust_env=False,
    )


@contextmanager
def _call(method: str, path: str, allow: int = 0, **options: Any) -> Iterator[httpx.Response]:
    if not is_set_up():
        raise StoreUnavailableError("is not set up: see FALSEWORK_STORE_URL and _SECRET")
    client = _client(settings.STORE_URL, settings.STORE_SECRET)
    try:
        request = client.build_request(method, path, **options)
        request.headers.update(logs.passed_on())
        with closing(client.send(request, stream=True)) as response:
            if not response.is_success and response.status_code != allow:
                raise _failure(response)
            yield response
    except httpx.TransportError as error:
        raise StoreUnavailableError(f"cannot be reached ({type(error).__name__})") from error


def _failure(response: httpx.Response) -> Exception:
    response.read()
    status = response.status_code
    if status == httpx.codes.UNAUTHORIZED:
        return StoreUnavailableError("does not accept FALSEWORK_STORE_SECRET")
    is_problem = response.headers.get("Content-Type") == "application/problem+json"
    if is_problem and (response.is_client_error or status == httpx.codes.INSUFFICIENT_STORAGE):
        problem = response.json()
        return StoreRefusalError(problem["code"], problem["detail"])
    if is_problem and response.json()["code"] == "damaged-object":
        return DamagedError()
    if is_problem and response.json()["code"] == "bucket-unavailable":
        return StoreUnavailableError("cannot use its bucket")
    return StoreUnavailableError(f"answered {status}")
