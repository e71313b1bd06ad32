"""Theano and its heirs, Aesara and PyTensor: a pass is a call of a compiled function, and a step one with updates.

Their arrays are NumPy's. With `allow_gc=False` a function keeps every intermediate result between its calls.
"""

from __future__ import annotations

import sys

from .. import guest
from ..objects import is_a
from ..remedies import Remedy
from .base import Adapter

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Parts

_HOMES = ("compile.function_module", "compile.function.types", "compile.executor")


class Theano(Adapter):
    name = "theano"
    needs: tuple[str, ...] = ("theano",)

    def __init__(self, probe: Parts) -> None:
        super().__init__(probe)
        homes = [sys.modules.get(f"{self.name}.{home}") for home in _HOMES]
        function = next((vars(home) for home in homes if hasattr(home, "Function")), {})["Function"]
        self.compiled = (function,)
        self._arrays = (sys.modules["numpy"].ndarray,)
        self._remedy = Remedy(probe, "release-between-phases")
        self._last: Any = None  # the last function that was called, under the remedy
        guest.watch(function.__call__, self._before_call, self._after_call, True)

    def _before_call(self, arguments: tuple[Any, ...]) -> None:
        function = arguments[0]
        if self._remedy:
            if self._last is not None and self._last is not function:
                self._release(self._last)
            self._last = function
        is_step = _has_updates(function)
        self.begin_pass(self.find_arrays(arguments[1:], kinds=self._arrays), is_step, False)
        self.probe.progress.current.backward = is_step or None

    def _after_call(self, function: Any, result: object) -> None:
        shared = [cell.storage[0] for entry, cell in zip(function.maker.inputs, function.input_storage) if entry.shared]
        self.note_state([value for value in shared if is_a(value, self._arrays)])
        self.end_pass(self.find_arrays(result, kinds=self._arrays))
        if _has_updates(function):
            self.probe.progress.end_optimizer(id(function))

    def _release(self, function: Any) -> None:
        """Only what an operator made. Theano's own `free()` would wipe the shared weights too."""
        machine, before = getattr(function, "vm", None) or function.fn, guest.live()
        for variable, cell in getattr(machine, "storage_map", {}).items():
            if variable.owner is not None:
                cell[0] = None
        if guest.live() < before:
            self._remedy.note(before - guest.live())


class Aesara(Theano):
    name = "aesara"
    needs = (name,)


class PyTensor(Theano):
    name = "pytensor"
    needs = (name,)


def _has_updates(function: Any) -> bool:
    return any(entry.update is not None for entry in function.maker.inputs)
