"""What the probe needs to know about a framework."""

from __future__ import annotations

import sys

from .. import guest
from ..objects import leaves

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..probe import Probe


DEEPEST_BATCH = 8


class Shape(tuple):  # type: ignore[type-arg]
    """It outlasts its hook, and so must not be a plain tuple (see `progress.Pass`)."""


def _size(array: Any) -> int:
    dtype = array.dtype  # TensorFlow's has a size, and MXNet gives NumPy's scalar class
    dtype = dtype() if isinstance(dtype, type) else dtype
    return int(sys.modules["math"].prod(array.shape) * (getattr(dtype, "itemsize", 0) or getattr(dtype, "size", 0)))


class Array:
    """One array. It can reach `viewed` of the `size` bytes in its storage."""

    role = "array"  # or "state", which is a parameter unless an optimizer holds it
    has_address = True  # otherwise `address` only tells it from others, and its block is found by size
    is_pooled = False  # cut from a block of the framework's own allocator, so it has none of its own
    is_pinned = False
    device: int | None = None  # the GPU that it is on
    gradient: Array | None = None
    graph: Any = None  # the head of its autograd graph
    age = 0  # orders graphs by when their head was made

    def __init__(self, address: int, size: int, viewed: int, shape: tuple[int, ...], dtype: str, library: str) -> None:
        self.address, self.size, self.viewed = address, size, viewed
        self.shape, self.dtype, self.library = shape, dtype, library


class Adapter:
    name = ""
    needs: tuple[str, ...] = ()  # modules that must have finished loading

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self.types: tuple[type, ...] = ()  # its arrays
        self.namespaces: dict[str, str | None] = {}  # attributes that hold further attributes, and their role
        self.owners: dict[type, str] = {}  # classes whose arrays all have one role
        self.owners_code: tuple[str, ...] = ()  # their folders, where a variable is just another name for those
        self.links: dict[str, str] = {}  # attributes of those classes whose arrays have another
        self.compiled: tuple[type, ...] = ()  # functions that hold arrays; what is inside one has its name
        self.datasets: tuple[type, ...] = ()  # classes that hold samples
        self.roles: dict[int, str] = {}  # of arrays in the latest pass, by id
        self.arguments: set[int] = set()  # the ids of what the model was last called with

    @classmethod
    def is_loaded(cls) -> bool:
        for name in cls.needs:
            module = sys.modules.get(name)
            if module is None or getattr(getattr(module, "__spec__", None), "_initializing", False):
                return False
        return True

    def hidden_roots(self) -> list[tuple[str, object]]:
        """Objects that may be in no variable, such as the iterator of a `for` loop, each with a name."""
        return []

    def adopt(self) -> None:
        """Tell the tap of the blocks that its allocator had on the devices before a visit."""

    def is_busy(self) -> bool:
        """Whether the framework is in a state in which its arrays must be left alone."""
        return False

    def describe(self, value: Any) -> Array | None:
        raise NotImplementedError

    def allocators(self) -> list[tuple[int, int, int]]:
        """For each GPU on which it has a pool of its own: the index, the bytes in use, and their peak."""
        return []

    def programs(self) -> int:
        """How many it has compiled and keeps."""
        return 0

    def pinned(self) -> int:
        """Bytes of page-locked memory in its allocator, in use or cached. Asked before any array is described."""
        return 0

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

    def saved_by(self, head: Any, seen: dict[int, object]) -> list[Array]:
        """What a graph keeps for its backward pass, leaving out the nodes in `seen` and adding to them."""
        return []
