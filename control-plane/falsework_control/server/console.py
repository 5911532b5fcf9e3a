"""Serves the built console. Each of its pages is the one document, which loads nothing foreign."""

import functools
import gzip
import mimetypes
import secrets
from pathlib import Path

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from falsework_control.frame.problems import NotFound

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self'; "
    "font-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'"
)


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    document = Path(settings.CONSOLE_DIR, "index.html")
    if not (settings.CONSOLE_DIR and document.is_file()):
        return NotFound("FALSEWORK_CONSOLE_DIR holds no console.", code="no-route").response()
    # The terminal makes style elements as it runs.
    nonce = secrets.token_urlsafe()
    headers = {
        "Cache-Control": "no-store",
        "Content-Security-Policy": POLICY.format(nonce=nonce),
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
    }
    return HttpResponse(document.read_text().replace("STYLE-NONCE", nonce), headers=headers)


@require_safe
def asset(request: HttpRequest, name: str) -> HttpResponse:
    """An asset's name holds a hash of its content, so it can be kept for good."""
    file = Path(settings.CONSOLE_DIR, "assets", name)
    if not (settings.CONSOLE_DIR and file.is_file()):
        return NotFound("There is no such file.").response()
    headers = {
        "Cache-Control": "public, max-age=31536000, immutable",
        "Content-Type": mimetypes.guess_type(name)[0] or "application/octet-stream",
        "Vary": "Accept-Encoding",
        "X-Content-Type-Options": "nosniff",
    }
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(_compressed(file), headers=headers | {"Content-Encoding": "gzip"})
    return HttpResponse(file.read_bytes(), headers=headers)


@functools.lru_cache(maxsize=32)
def _compressed(file: Path) -> bytes:
    return gzip.compress(file.read_bytes())
