"""Conditional requests (RFC 9110, section 13). A resource's ETag is a digest of its GET."""

import hashlib

from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseNotModified

from falsework_control.frame.problems import PreconditionFailed


def _etag(response: HttpResponseBase) -> str | None:
    if isinstance(response, HttpResponse) and response.status_code == 200:
        return f'"{hashlib.sha256(response.content).hexdigest()[:32]}"'
    return None


def _names(header: str, etag: str | None) -> bool:
    # A proxy that compresses weakens the tag, though the resource is the same.
    listed = {entry.strip().removeprefix("W/") for entry in header.split(",")}
    return etag is not None and bool(listed & {etag, "*"})


def tagged(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    if etag := _etag(response):
        if request.method == "GET" and _names(request.headers.get("If-None-Match", ""), etag):
            response = HttpResponseNotModified()
        response["ETag"] = etag
    return response


def require_match(header: str, current: HttpResponseBase | None) -> None:
    if current is None:
        raise PreconditionFailed("This route has no ETag, so it cannot honour If-Match.")
    if not _names(header, _etag(current)):
        raise PreconditionFailed("It has changed since it was read; read it again.")
