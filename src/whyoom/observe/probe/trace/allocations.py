"""The changes in PyTorch's allocator, as the tap writes them (native/tap/trace.c)."""

from __future__ import annotations

import ctypes
import mmap

CAPACITY = 1 << 20
_HEAD, _WORDS = 2, 4  # the count and the capacity; then of each change its device, address, size and live bytes


class Allocations:
    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, 8 * (_HEAD + _WORDS * CAPACITY), mmap.MAP_PRIVATE)
        self._words = memoryview(self._memory).cast("q")
        self._words[1] = CAPACITY
        ctypes.PyDLL(None).whyoom_trace_into(ctypes.byref(ctypes.c_char.from_buffer(self._memory)))

    @property
    def position(self) -> int:
        """How many there have been since the last restart."""
        return self._words[0]

    def restart(self) -> None:
        self._words[0] = 0

    def peak(self) -> int:
        return max(self._used()[_WORDS - 1 :: _WORDS], default=0)

    def listed(self) -> list[int]:
        return self._used().tolist()

    def _used(self) -> memoryview:
        return self._words[_HEAD : _HEAD + _WORDS * min(self.position, CAPACITY)]
