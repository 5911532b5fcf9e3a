"""Requests to URLs that tenants chose, which must not reach the operator's own networks.

Each request, so each redirect too, resolves its host once, checks every address, and connects
to a checked address. A name that resolves differently a second time gains nothing.
"""

import functools
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpx
from django.conf import settings

from falsework_control.frame.problems import Invalid

Address = IPv4Address | IPv6Address

LONGEST_URL = 2000
MOST_REDIRECTS = 10

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Older Pythons call most of this block global (RFC 6890 says that it is not).
_PROTOCOL_ASSIGNMENTS = ip_network("192.0.0.0/24")


class RefusedTarget(Invalid):
    code = "refused-target"


def _innermost(address: Address) -> Address:
    """The IPv4 address that an IPv6 one is translated to, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFF_FFFF)
    return address.ipv4_mapped or address.sixtofour or address


def is_public(address: Address) -> bool:
    address = _innermost(address)
    if isinstance(address, IPv6Address):
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS


def is_allowed(host: str, address: Address, listed: list[str]) -> bool:
    """`listed` holds the operator's exceptions: addresses, networks and host names."""
    for entry in listed:
        try:
            if _innermost(address) in ip_network(entry, strict=False):
                return True
        except ValueError:
            if entry.lower() == host.lower().removesuffix("."):
                return True
    return is_public(address)


def resolve(host: str, flags: int = 0) -> list[Address]:
    found = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM, flags=flags)
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def _check(host: str, addresses: list[Address], field: str | None = None) -> None:
    if not all(is_allowed(host, one, settings.ALLOWED_PRIVATE_TARGETS) for one in addresses):
        raise RefusedTarget(
            f"{host} is a loopback, link-local or private address. "
            "An operator can allow it in FALSEWORK_ALLOWED_PRIVATE_TARGETS.",
            field=field,
        )


def check_url(url: str, field: str | None = None) -> None:
    """Refuses at once what is plain from the URL's text. It asks no name server."""
    try:
        parsed = httpx.URL(url)
        host = parsed.raw_host.decode("ascii")
        usable = parsed.scheme in ("http", "https") and parsed.host
    except (httpx.InvalidURL, ValueError) as error:
        raise Invalid(f"This is not a URL: {str(error).rstrip('.')}.", field=field) from None
    if not usable or not 0 <= (parsed.port or 0) < 65536:
        raise Invalid("This is not an http:// or https:// URL.", field=field)
    if len(url) > LONGEST_URL:
        raise Invalid(f"A URL may have at most {LONGEST_URL} characters.", field=field)
    with suppress(socket.gaierror):
        numeric = "127.0.0.1" if host.removesuffix(".") == "localhost" else host
        _check(host, resolve(numeric, socket.AI_NUMERICHOST), field)


@contextmanager
def _cut_off_after(seconds: float) -> Iterator[Any]:
    """An httpcore trace hook. Timeouts are per read, so a peer that drips would never meet one."""
    with ExitStack() as cleanup:

        def cut(connection: socket.socket) -> None:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

        def trace(event: str, info: dict[str, Any]) -> None:
            if event == "connection.connect_tcp.complete":
                twin = cleanup.enter_context(info["return_value"].get_extra_info("socket").dup())
                timer = threading.Timer(seconds, cut, [twin])
                cleanup.callback(timer.cancel)
                timer.start()

        yield trace


@functools.cache
def system_tls() -> ssl.SSLContext:
    """Loading the system's CAs costs more than most requests do."""
    return ssl.create_default_context()


class GuardedTransport(httpx.HTTPTransport):
    def __init__(self, answer_seconds: float) -> None:
        # A kept connection is known by its address, and could be reused for another name.
        limits = httpx.Limits(max_keepalive_connections=0)
        super().__init__(verify=system_tls(), limits=limits)
        self._answer_seconds = answer_seconds

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        check_url(str(request.url))
        host = request.url.raw_host.decode("ascii")
        try:
            addresses = resolve(host)
        except socket.gaierror as error:
            raise httpx.ConnectError(f"{host} cannot be resolved: {error.strerror}") from error
        _check(host, addresses)
        for address in addresses[:-1]:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return self._send(request, host, address)
        return self._send(request, host, addresses[-1])

    def _send(self, request: httpx.Request, host: str, address: Address) -> httpx.Response:
        with _cut_off_after(self._answer_seconds) as trace:
            pinned = httpx.Request(
                request.method,
                request.url.copy_with(host=str(address)),
                headers=request.headers,
                stream=request.stream,
                extensions={**request.extensions, "sni_hostname": host, "trace": trace},
            )
            response = super().handle_request(pinned)
        if response.has_redirect_location:
            # httpx would read a redirect's body into memory, however long it is.
            response.close()
            return httpx.Response(response.status_code, headers=response.headers)
        return response


def client(*, timeout: float = 30, follow_redirects: bool = True) -> httpx.Client:
    """Raises `RefusedTarget` from a request, besides httpx's own errors."""
    return httpx.Client(
        transport=GuardedTransport(timeout),
        timeout=timeout,
        follow_redirects=follow_redirects,
        max_redirects=MOST_REDIRECTS,
        headers={"User-Agent": "Falsework"},
        trust_env=False,
    )
