"""A network that is loopback alone, and yet answers to the machine's own name, addresses and interface names.

Ranks find each other by those, as `torchrun --standalone` does by the name and Gloo by GLOO_SOCKET_IFNAME.
"""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path
from typing import NamedTuple

HOSTS = Path("/etc/hosts")
INTERFACE_VARIABLES = ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME")

_LIST_ADDRESSES, _SET_FLAGS, _UP = 0x8912, 0x8914, 1
_REQUEST = struct.Struct("16s4x4s16x")  # an `ifreq` with an IPv4 address
_MOST_ADDRESSES = 256
_NEW_ADDRESS, _CREATE, _LOCAL, _LABEL = 20, 0x401, 2, 3
_NETLINK_HEAD = struct.Struct("IHHII")


class Address(NamedTuple):
    interface: bytes
    packed: bytes


def real_addresses() -> list[Address]:
    table = ctypes.create_string_buffer(_REQUEST.size * _MOST_ADDRESSES)
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, _LIST_ADDRESSES, struct.pack("iP", len(table), ctypes.addressof(table)))
    length, _ = struct.unpack("iP", answer)
    return [Address(*each) for each in _REQUEST.iter_unpack(table.raw[:length])]


def start(addresses: list[Address]) -> None:
    """Programs take an address's label for the name of its interface."""
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    loopback = socket.if_nametoindex("lo")
    with contextlib.suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        for interface, packed in addresses:
            if not packed.startswith(b"\x7f"):
                body = struct.pack("4BI", socket.AF_INET, 32, 0, 0, loopback)
                body += struct.pack("2H4s2H16s", 8, _LOCAL, packed, 20, _LABEL, interface)
                kernel.send(_NETLINK_HEAD.pack(_NETLINK_HEAD.size + len(body), _NEW_ADDRESS, _CREATE, 0, 0) + body)


def hosts() -> bytes:
    """The machine's file, after a line for the names that only DNS may know."""
    name = socket.gethostname()
    names = dict.fromkeys([name, name.partition(".")[0], *os.environ.get("MASTER_ADDR", "").split()])
    return os.fsencode(f"127.0.0.1 localhost\n127.0.0.1 {' '.join(names)}\n") + HOSTS.read_bytes()
