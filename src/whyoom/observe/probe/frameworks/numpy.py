"""NumPy's arrays."""

from __future__ import annotations

import sys

from .. import guest
from ..looks.arrays import Array
from .base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Parts


class NumPy(Adapter):
    name = "numpy"
    needs = ("numpy.lib",)

    def __init__(self, probe: Parts) -> None:
        super().__init__(probe)
        self._ndarray = sys.modules["numpy"].ndarray
        self.types = (self._ndarray,)
        guest.guard_resize(self._ndarray.resize)

    def _get(self, array: Any, name: str) -> Any:
        """A subclass may override any attribute."""
        return self._ndarray.__dict__[name].__get__(array)

    def describe(self, value: Any) -> Array | None:
        base = value
        while issubclass(type(self._get(base, "base")), self._ndarray):
            base = self._get(base, "base")
        address = self._get(base, "__array_interface__")["data"][0]
        dtype = self._get(value, "dtype").type.__name__
        return Array(
            address, self._get(base, "nbytes"), self._get(value, "nbytes"), self._get(value, "shape"), dtype, self.name
        )
