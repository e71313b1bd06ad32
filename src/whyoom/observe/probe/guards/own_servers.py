"""Whether a server is one that the trial itself started, to which it may send what it likes."""

from __future__ import annotations

import os
import sys

_LISTENING = "0A"

_known: set[tuple[str, int]] = set()


def has_one_at(host: str, port: int) -> bool:
    if (host, port) not in _known:
        listeners = _listeners(port)
        if not listeners or not _is_this_machine(host) or not listeners <= _own_sockets():
            return False
        _known.add((host, port))
    return True


def _listeners(port: int) -> set[str]:
    """As their descriptors' links name them."""
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        for fields in (row.split() for row in _read(table).splitlines()[1:]):
            if fields[3] == _LISTENING and fields[1].endswith(f":{port:04X}"):
                found.add(f"socket:[{fields[9]}]")
    return found


def _is_this_machine(host: str) -> bool:
    socket = sys.modules["socket"]
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as attempt:
            attempt.bind(address)
    except OSError:
        return False
    return True


def _own_sockets() -> set[str]:
    links = set()
    for pid in filter(_is_of_the_trial, filter(str.isdigit, os.listdir("/proc"))):
        try:
            descriptors = os.listdir(f"/proc/{pid}/fd")
        except OSError:  # it has ended
            continue
        links |= {os.path.basename(os.path.realpath(f"/proc/{pid}/fd/{each}")) for each in descriptors}
    return links


def _is_of_the_trial(pid: str) -> bool:
    supervisor = os.environ.get("WHYOOM_ONLINE")  # its pid; it adopts the trial's orphans
    while status := _read(f"/proc/{pid}/stat"):
        pid = status.rpartition(")")[2].split()[1]
        if pid == supervisor:
            return True
    return False


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""
