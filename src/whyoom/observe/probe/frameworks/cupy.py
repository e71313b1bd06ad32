"""CuPy's arrays. Its pool takes a block from the driver for each, so they are found by address as NumPy's are."""

from __future__ import annotations

import sys

from ..looks.arrays import Array
from .base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Parts


class CuPy(Adapter):
    name = "cupy"
    needs = ("cupy",)

    def __init__(self, probe: Parts) -> None:
        super().__init__(probe)
        self.types = (sys.modules["cupy"].ndarray,)

    def describe(self, value: Any) -> Array | None:
        memory = value.data.mem
        if type(memory).__name__ != "PooledMemory":  # another framework's, which has an array of its own for it
            return None
        array = Array(memory.ptr, memory.size, value.nbytes, value.shape, value.dtype.name, self.name)
        array.device = memory.device_id
        return array
