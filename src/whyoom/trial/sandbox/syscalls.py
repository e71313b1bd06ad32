"""The numbers of the system calls that a sandbox filters, for each architecture that it knows."""

import platform
from typing import NamedTuple


class Calls(NamedTuple):
    architecture: int
    numbers: dict[str, int]
    metadata: tuple[int, ...]  # the chmod, chown, utime, setxattr and removexattr families


_ON_X86_AND_ARM = {
    "connect": (42, 203),
    "io_uring_setup": (425, 425),
    "kill": (62, 129),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "msgget": (68, 186),
    "pidfd_send_signal": (424, 424),
    "prlimit64": (302, 261),
    "rt_sigqueueinfo": (129, 138),
    "sched_setaffinity": (203, 122),
    "seccomp": (317, 277),
    "semget": (64, 190),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "sethostname": (170, 161),
    "setpriority": (141, 140),
    "shmget": (29, 194),
    "socket": (41, 198),
    "swapoff": (168, 225),
    "swapon": (167, 224),
    "truncate": (76, 45),
}
_NEWER_METADATA = (452, 463, 466)
_BY_MACHINE = {
    "x86_64": Calls(
        0xC000003E,
        {name: x86 for name, (x86, _) in _ON_X86_AND_ARM.items()},
        (90, 91, 92, 93, 94, 132, 188, 189, 190, 197, 198, 199, 235, 260, 261, 268, 280, *_NEWER_METADATA),
    ),
    "aarch64": Calls(
        0xC00000B7,
        {name: arm for name, (_, arm) in _ON_X86_AND_ARM.items()},
        (5, 6, 7, 14, 15, 16, 52, 53, 54, 55, 88, *_NEWER_METADATA),
    ),
}


def of_this_machine() -> Calls:
    if platform.machine() not in _BY_MACHINE:
        raise OSError(0, f"its system calls on {platform.machine()} are not known")
    return _BY_MACHINE[platform.machine()]
