"""Tells iPXE that the link has no IPv6 router, which it would otherwise wait 16 s to find out.

dnsmasq advertises only on a link that has a prefix.
"""

import asyncio
import logging
import socket
import struct
from contextlib import suppress

log = logging.getLogger(__name__)

SOLICITATION, ADVERTISEMENT = 133, 134
ALL_ROUTERS = "ff02::2"
# RFC 4861, section 4.2: no flags, no prefix, and a lifetime of zero, so nobody routes through us.
NO_ROUTER = struct.pack("!BB14x", ADVERTISEMENT, 0)
ON_LINK_HOP_LIMIT = 255


def answer_on(interface: str) -> None:
    try:
        listener = _listen(interface)
    except OSError as error:
        log.warning("iPXE will wait for an IPv6 router on %s: %s", interface, error)
        return
    asyncio.get_running_loop().add_reader(listener, _answer, listener)


def _listen(interface: str) -> socket.socket:
    listener = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)
    listener.setblocking(False)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, interface.encode())
    listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS, ON_LINK_HOP_LIMIT)
    group = socket.inet_pton(socket.AF_INET6, ALL_ROUTERS)
    membership = group + struct.pack("@I", socket.if_nametoindex(interface))
    listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, membership)
    return listener


def _answer(listener: socket.socket) -> None:
    with suppress(OSError):
        message, sender = listener.recvfrom(1)
        if message == bytes([SOLICITATION]) and sender[0].startswith("fe80:"):
            listener.sendto(NO_ROUTER, sender)
