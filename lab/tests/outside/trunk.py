"""Usage: trunk.py PORT UPLINK VLAN

A switch port that carries the uplink's network as a tagged VLAN, and drops every other frame.
It moves the frames itself because not every host's kernel has VLAN devices. It is also faulty:
now and then an AoE frame comes with a damaged copy, a clipped one and a second one.
"""

import contextlib
import itertools
import select
import socket
import struct
import sys

from ask_arp import AUXDATA, ETH_P_8021Q, ETH_P_ALL, PACKET_AUXDATA, SOL_PACKET

LONGEST_FRAME = 1 << 16
AOE = b"\x88\xa2"
FAULT_EVERY = 20


def attach(interface):
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    link.bind((interface, ETH_P_ALL))
    link.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    return link


def with_faults(frame, number):
    if frame[12:14] != AOE or number % FAULT_EVERY:
        return [frame]
    return [frame[:40] + bytes([frame[40] ^ 1]) + frame[41:], frame[:30], frame, frame]


def relay(port, uplink, vlan):
    tag, numbers = struct.pack("!HH", ETH_P_8021Q, vlan), itertools.count()
    while True:
        for link in select.select([port, uplink], [], [])[0]:
            room = socket.CMSG_SPACE(AUXDATA.size)
            frame, ((_, _, beside),), _, _ = link.recvmsg(LONGEST_FRAME, room)
            # A node that is off takes no frames.
            with contextlib.suppress(OSError):
                if link is uplink:
                    for copy in with_faults(frame, next(numbers)):
                        port.send(copy[:12] + tag + copy[12:])
                # The kernel has moved the tag out of the frame.
                elif AUXDATA.unpack(beside)[5] & 0xFFF == vlan:
                    uplink.send(frame)


if __name__ == "__main__":
    relay(attach(sys.argv[1]), attach(sys.argv[2]), int(sys.argv[3]))
