"""The virtual card's own accounts and properties."""

from __future__ import annotations

import ctypes

from .. import ABLE_VERSIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_card = ctypes.CDLL("libcuda.so.1")

# CUDA's numbers for a device's attributes, by XLA's names for them.
ATTRIBUTES = {
    "threads_per_block_limit": 1,
    "block_dim_limit_x": 5,
    "block_dim_limit_y": 6,
    "block_dim_limit_z": 7,
    "shared_memory_per_block": 8,
    "threads_per_warp": 10,
    "registers_per_block_limit": 12,
    "core_count": 16,
    "l2_cache_size": 38,
    "threads_per_core_limit": 39,
    "shared_memory_per_core": 81,
    "registers_per_core_limit": 82,
    "shared_memory_per_block_optin": 97,
}
CLOCK_KHZ, MEMORY_CLOCK_KHZ, BUS_BITS, MAJOR, MINOR = 13, 36, 37, 75, 76


def count() -> int:
    found = ctypes.c_int()
    _card.cuDeviceGetCount(ctypes.byref(found))
    return found.value


def attribute(number: int) -> int:
    found = ctypes.c_int()
    _card.cuDeviceGetAttribute(ctypes.byref(found), number, 0)
    return found.value


def name() -> str:
    found = ctypes.create_string_buffer(256)
    _card.cuDeviceGetName(found, len(found), 0)
    return found.value.decode()


def total() -> int:
    found = ctypes.c_size_t()
    _card.cuDeviceTotalMem_v2(ctypes.byref(found), 0)
    return found.value


def is_bottomless() -> bool:
    return bool(_card.whyoom_card_is_bottomless())


def charge(device: int, size: int) -> bool:
    """Whether the card had room. The first charge brings the context's too."""
    return bool(_card.whyoom_card_charge(device, ctypes.c_int64(size)))


def overlook_calls(overlooks: bool) -> None:
    """XLA's compiler looks for a real driver, and does without one."""
    _card.whyoom_card_overlook(int(overlooks))


def note_unanswered(what: str) -> None:
    """The trial then gives no prediction."""
    _card.whyoom_card_note_unanswered(what.encode())


def may_lack_support(function: Callable[..., Any]) -> Callable[..., Any]:
    """Such an error comes of a JAX whose insides have changed. It is whyoom's, and must not be taken for the job's."""

    def guarded(*arguments: Any, **named: Any) -> Any:
        try:
            return function(*arguments, **named)
        except (AttributeError, LookupError):
            note_unanswered(f"the calls of this version of JAX ({ABLE_VERSIONS} work)")
            raise

    return guarded
