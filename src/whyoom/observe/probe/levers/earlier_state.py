"""Lets a module run again as it ran before, and leaves no mark of that.

A forward pass may read and change more than its tensors: buffers, counters, a cache among its arguments, and
Python's and NumPy's random generators. PyTorch's checkpointing restores only its own generators.
"""

from __future__ import annotations

import collections
import contextlib
import operator
import random
import sys

from ..internals.pytorch import torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

LARGEST_COPIED = 16 << 20  # a larger buffer is a table or a frozen weight, and is only checked for changes
DEEPEST, MOST_ITEMS = 4, 256  # how far containers are followed
_OF_EVERY_MODULE = set(vars(torch.nn.Module())) - {"_buffers"}
_NEVER_CHANGED = (torch.Tensor, torch.nn.Module, type, type(sys), str, int, float, type(None))


class EarlierState:
    def __init__(self, module: Any, arguments: object) -> None:
        self._containers: dict[int, tuple[Any, list[Any]]] = {}
        self._copies: list[tuple[dict[str, Any], str, Any]] = []
        self._versions: list[tuple[Any, int]] = []
        self._generators: list[tuple[Callable[[], Any], Callable[[Any], object], Any]] = []
        self._keep_generator(random.getstate, random.setstate)
        if "numpy.random" in sys.modules:
            self._keep_generator(sys.modules["numpy.random"].get_state, sys.modules["numpy.random"].set_state)
        for inner in module.modules():
            self._keep_module(inner)
        self._keep(arguments, DEEPEST, with_objects=True)

    def is_restorable(self) -> bool:
        return all(buffer._version == version for buffer, version in self._versions)

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        present = [(container, _contents(container)) for container, _ in self._containers.values()]
        generators = [(restore, read()) for read, restore, _ in self._generators]
        for container, contents in self._containers.values():
            _fill(container, contents)
        for buffers, name, copy in self._copies:
            buffers[name] = copy.clone()
        for _, restore, state in self._generators:
            restore(state)
        try:
            yield
        finally:
            for container, contents in present:
                _fill(container, contents)
            for restore, state in generators:
                restore(state)

    def _keep_generator(self, read: Callable[[], Any], restore: Callable[[Any], object]) -> None:
        self._generators.append((read, restore, read()))

    def _keep_module(self, module: Any) -> None:
        attributes = vars(module)
        self._containers[id(attributes)] = attributes, _contents(attributes)
        for name, value in attributes.items():
            if name not in _OF_EVERY_MODULE:
                self._keep(value, DEEPEST, with_objects=False)
        for name, buffer in module._buffers.items():
            if buffer is None or buffer.is_inference():
                continue
            if buffer.numel() * buffer.element_size() <= LARGEST_COPIED:
                self._copies.append((module._buffers, name, buffer.clone()))
            else:
                self._versions.append((buffer, buffer._version))

    def _keep(self, value: Any, depth: int, with_objects: bool) -> None:
        if not depth or isinstance(value, _NEVER_CHANGED) or id(value) in self._containers:
            return
        if isinstance(value, torch.Generator):
            self._keep_generator(value.get_state, value.set_state)
        elif isinstance(value, tuple):
            for item in value[:MOST_ITEMS]:
                self._keep(item, depth, with_objects)
        elif type(value) in (dict, collections.OrderedDict, collections.defaultdict, list, collections.deque):
            contents = _contents(value)
            self._containers[id(value)] = value, contents
            for item in contents[: 2 * MOST_ITEMS]:
                self._keep(item, depth - 1, with_objects)
        elif with_objects and not callable(value) and type(getattr(value, "__dict__", None)) is dict:
            self._keep(vars(value), depth, with_objects)


def _contents(container: Any) -> list[Any]:
    """Of a dictionary, its keys and values in turn."""
    if isinstance(container, dict):
        return [item for pair in container.items() for item in pair]
    return list(container)


def _fill(container: Any, contents: list[Any]) -> None:
    present = _contents(container)
    if len(present) == len(contents) and all(map(operator.is_, present, contents)):
        return
    container.clear()
    if isinstance(container, dict):
        container.update(zip(contents[::2], contents[1::2]))
    else:
        container.extend(contents)
