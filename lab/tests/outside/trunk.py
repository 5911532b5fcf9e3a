"""Usage: trunk.py PORT UPLINK VLAN

A switch port that carries the uplink's network as a tagged VLAN, and drops every other frame.
It moves the frames itself because not every host's kernel has VLAN devices.
"""

import contextlib
import select
import socket
import struct
import sys

from ask_arp import AUXDATA, ETH_P_8021Q, ETH_P_ALL, PACKET_AUXDATA, SOL_PACKET

LONGEST_FRAME = 1 << 16


def attach(interface):
    link = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    link.bind((interface, ETH_P_ALL))
    link.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    return link


def relay(port, uplink, vlan):
    tag = struct.pack("!HH", ETH_P_8021Q, vlan)
    while True:
        for link in select.select([port, uplink], [], [])[0]:
            room = socket.CMSG_SPACE(AUXDATA.size)
            frame, ((_, _, beside),), _, _ = link.recvmsg(LONGEST_FRAME, room)
            # A node that is off takes no frames.
            with contextlib.suppress(OSError):
                if link is uplink:
                    port.send(frame[:12] + tag + frame[12:])
                # The kernel has moved the tag out of the frame.
                elif AUXDATA.unpack(beside)[5] & 0xFFF == vlan:
                    uplink.send(frame)


if __name__ == "__main__":
    relay(attach(sys.argv[1]), attach(sys.argv[2]), int(sys.argv[3]))
