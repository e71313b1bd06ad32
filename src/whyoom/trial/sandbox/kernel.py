"""System calls that Python lacks. These numbers are the same on every architecture."""

import ctypes
import os

MOUNT_SETATTR, LANDLOCK_CREATE_RULESET, LANDLOCK_ADD_RULE, LANDLOCK_RESTRICT_SELF = 442, 444, 445, 446
_SIGNAL_AT_PARENTS_DEATH = 1

Argument = int | str | bytes | os.PathLike[str] | None


def call(function: str, *arguments: Argument) -> int:
    """A function of the C library, with every integer at full width. Raises OSError."""
    found = getattr(ctypes.CDLL(None, use_errno=True), function)
    result: int = found(*map(_converted, arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def signal_at_parents_death(number: int) -> None:
    call("prctl", _SIGNAL_AT_PARENTS_DEATH, int(number), 0, 0, 0)


def can_be_preloaded(path: str | os.PathLike[str]) -> bool:
    """LD_PRELOAD splits at spaces and colons."""
    return not any(letter in os.fspath(path) for letter in " :")


def _converted(argument: Argument) -> object:
    if argument is None:
        return None
    return ctypes.c_long(argument) if isinstance(argument, int) else os.fsencode(argument)
