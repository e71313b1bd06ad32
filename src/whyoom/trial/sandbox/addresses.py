"""Which addresses a trial may connect or send to: those of its own servers, and of the services that look up names."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

from whyoom.trial.sandbox import members

# Where users and hosts come from a directory, a program cannot even learn its own name without these.
NAME_SERVICES = (
    "/run/nscd",
    "/run/nslcd",
    "/run/samba/winbindd",
    "/run/systemd/resolve",
    "/run/systemd/userdb",
    "/var/lib/sss/pipes",
)
_DNS_PORT = 53
_LISTENING = "0A"


class Addresses:
    def __init__(self, guards_the_network: bool) -> None:
        """Without `guards_the_network`, only Unix sockets are judged."""
        self._guards_the_network = guards_the_network
        self._known_as_own: set[bytes] = set()  # a loader connects to its workers for every tensor

    def judge(self, thread: int, address: bytes) -> int | None:
        """The error with which a call to that `sockaddr` is to fail, if any."""
        if address in self._known_as_own:
            return None
        (family,) = struct.unpack_from("H", address)
        if family == socket.AF_UNIX:
            verdict = _judge_unix(thread, address[2:])
        elif family in (socket.AF_INET, socket.AF_INET6) and self._guards_the_network:
            verdict = _judge_internet(thread, family, address)
        else:
            return None
        if verdict is None:
            self._known_as_own.add(address)
        return verdict


def _judge_unix(thread: int, name: bytes) -> int | None:
    if name.startswith(b"\0"):  # an abstract one, which the kernel lists with an @ for each zero
        wanted = os.fsdecode(name.replace(b"\0", b"@"))
        return _unless_own([inode for inode, bound in _unix_sockets(thread) if bound == wanted])
    path = os.path.join(os.readlink(f"/proc/{thread}/cwd"), os.fsdecode(name.partition(b"\0")[0]))
    if not os.path.lexists(f"/proc/{thread}/root{path}"):
        return errno.ENOENT
    real = os.path.realpath(path)
    if os.path.dirname(real) in map(os.path.realpath, NAME_SERVICES):
        return None
    named = [(inode, bound) for inode, bound in _unix_sockets(thread) if Path(bound).name == Path(real).name]
    own = members.sockets()
    # A relative name is listed as it was given, without its folder.
    is_own = any(
        inode in own and (not os.path.isabs(bound) or os.path.realpath(bound) == real) for inode, bound in named
    )
    return None if is_own else errno.ECONNREFUSED


def _judge_internet(thread: int, family: int, address: bytes) -> int | None:
    (port,) = struct.unpack_from("!H", address, 2)
    if port == _DNS_PORT:  # the machine's own name may be known nowhere else
        return None
    if not _is_this_machine(family, address):
        return errno.ENETUNREACH
    rows = (row.split() for table in ("tcp", "tcp6") for row in _rows(thread, table))
    return _unless_own([row[9] for row in rows if row[3] == _LISTENING and row[1].endswith(f":{port:04X}")])


def _is_this_machine(family: int, address: bytes) -> bool:
    host = socket.inet_ntop(family, address[4:8] if family == socket.AF_INET else address[8:24])
    scope = struct.unpack_from("I", address.ljust(28, b"\0"), 24)[0]
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as trial:
            trial.bind((host, 0) if family == socket.AF_INET else (host, 0, 0, scope))
    except OSError:
        return False
    return True


def _unless_own(inodes: list[str]) -> int | None:
    """A connection that has not been accepted yet is listed with inode 0."""
    servers = set(inodes) - {"0"}
    return None if servers and servers <= members.sockets() else errno.ECONNREFUSED


def _unix_sockets(thread: int) -> Iterator[tuple[str, str]]:
    """Each one's inode, and the name that it is bound to."""
    for fields in (row.split(maxsplit=7) for row in _rows(thread, "unix")):
        if len(fields) == 8:
            yield fields[6], fields[7]


def _rows(thread: int, table: str) -> list[str]:
    try:
        return os.fsdecode(Path(f"/proc/{thread}/net/{table}").read_bytes()).split("\n")[1:-1]
    except FileNotFoundError:  # a kernel without IPv6
        return []
