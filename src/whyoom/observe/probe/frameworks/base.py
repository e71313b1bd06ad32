"""What the probe needs to know about a framework."""

from __future__ import annotations

import os
import sys

from .. import guest
from ..context import Context
from ..looks.arrays import Source
from ..looks.scene import Scene
from ..looks.schedule import Looks
from ..objects import leaves
from ..steps.progress import Progress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


DEEPEST_BATCH = 8


class Shape(tuple):  # type: ignore[type-arg]
    """It outlasts its hook, and so must not be a plain tuple (see `passes.Pass`)."""


def _size(array: Any) -> int:
    dtype = array.dtype  # TensorFlow's has a size, and MXNet gives NumPy's scalar class
    dtype = dtype() if isinstance(dtype, type) else dtype
    return int(sys.modules["math"].prod(array.shape) * (getattr(dtype, "itemsize", 0) or getattr(dtype, "size", 0)))


class Parts(Context):
    """The probe, as an adapter sees it."""

    def __init__(self, folder: str | None, tapped: bool, visiting: bool, stop: Callable[[], None]) -> None:
        super().__init__(folder, tapped, visiting)
        self.progress = Progress(self, int(os.environ.get("WHYOOM_STEPS", "0")), stop)
        self.scene = Scene(self, self.progress)
        self.looks = self.progress.listener = Looks(self.scene)


class Adapter(Source):
    needs: tuple[str, ...] = ()  # modules that must have finished loading

    def __init__(self, probe: Parts) -> None:
        super().__init__()
        self.probe = probe

    @classmethod
    def is_loaded(cls) -> bool:
        for name in cls.needs:
            module = sys.modules.get(name)
            if module is None or getattr(getattr(module, "__spec__", None), "_initializing", False):
                return False
        return True

    def find_arrays(self, value: object, most: int = 32, kinds: tuple[type, ...] = ()) -> list[Any]:
        return leaves(value, kinds or self.types, DEEPEST_BATCH, most)

    def begin_pass(self, inputs: list[Any], training: bool, graph: bool) -> None:
        self.arguments = set(map(id, inputs))
        self.roles = {key: role for key, role in self.roles.items() if role != "input"}
        self.roles.update(dict.fromkeys(self.arguments, "input"))
        largest = max(inputs, key=_size, default=None)
        shape, size = (None, 0) if largest is None else (Shape(largest.shape), _size(largest))
        self.probe.progress.begin_pass(guest.site_here(), training, graph, shape, size, 0)

    def end_pass(self, outputs: list[Any]) -> None:
        if outputs:
            self.probe.progress.current.output_shape = Shape(max(outputs, key=_size).shape)
        self.probe.progress.end_forward()

    def note_state(self, arrays: list[Any]) -> None:
        self.roles = {key: role for key, role in self.roles.items() if role == "input"}
        self.roles.update(dict.fromkeys(map(id, arrays), "state"))
