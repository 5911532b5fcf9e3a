"""Usage: ask_arp.py PORT VLAN SENDER TARGET

Asks for TARGET in a tagged frame on a switch port, and prints the MAC and the VLAN of the answer.
It builds the frames itself because not every host's kernel has VLAN devices.
"""

import socket
import struct
import sys
import time

ETH_P_ALL, ETH_P_ARP, ETH_P_IP, ETH_P_8021Q = 0x0003, 0x0806, 0x0800, 0x8100
SOL_PACKET, PACKET_AUXDATA = 263, 8
AUXDATA = struct.Struct("IIIHHHH")
ARP = struct.Struct("!HHBBH6s4s6s4s")
REQUEST, REPLY = 1, 2
OWN_MAC = bytes.fromhex("525400fa00fe")
SECONDS = 120


def ask(port, vlan, sender, target):
    header = b"\xff" * 6 + OWN_MAC + struct.pack("!HHH", ETH_P_8021Q, vlan, ETH_P_ARP)
    request = header + ARP.pack(1, ETH_P_IP, 6, 4, REQUEST, OWN_MAC, sender, bytes(6), target)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.bind((port, ETH_P_ALL))
        link.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        link.settimeout(1)
        link.send(request)
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline:
            try:
                frame, ((_, _, beside),), _, _ = link.recvmsg(64, socket.CMSG_SPACE(AUXDATA.size))
            except TimeoutError:
                link.send(request)
                continue
            # The kernel has moved the tag out of the frame.
            if frame[:6] == OWN_MAC and frame[12:14] == ETH_P_ARP.to_bytes(2):
                *_, operation, mac, address, _, _ = ARP.unpack_from(frame, 14)
                if (operation, address) == (REPLY, target):
                    return mac.hex(":"), AUXDATA.unpack(beside)[5] & 0xFFF
    sys.exit("Nobody answered.")


if __name__ == "__main__":
    port, vlan, *addresses = sys.argv[1:]
    print(*ask(port, int(vlan), *map(socket.inet_aton, addresses)))
