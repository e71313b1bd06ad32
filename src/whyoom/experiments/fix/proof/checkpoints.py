"""Reads what `torch.save` wrote, without PyTorch and without running anything that the file names.

Its bytes will not do for a comparison: a view is saved with its whole buffer, and a tensor with `requires_grad`.
"""

import functools
import pickle
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy
from numpy.typing import NDArray

_INDEX = "data.pkl"
_ELEMENTS = {
    "DoubleStorage": "f8",
    "FloatStorage": "f4",
    "HalfStorage": "f2",
    "BFloat16Storage": "u2",  # NumPy has no such type, so its bits are compared
    "ComplexDoubleStorage": "c16",
    "ComplexFloatStorage": "c8",
    "LongStorage": "i8",
    "IntStorage": "i4",
    "ShortStorage": "i2",
    "CharStorage": "i1",
}


@dataclass(frozen=True)
class _Buffer:
    key: str
    element: str


@dataclass(frozen=True)
class _Tensor:
    buffer: _Buffer
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _StandIn:
    """For any class or function. It only keeps what it is given."""

    parts: list[object]
    entries: dict[object, object]

    def __new__(cls, *arguments: object, **keywords: object) -> "_StandIn":
        made = super().__new__(cls)
        made.parts, made.entries = list(arguments), dict(keywords.items())
        return made

    def __setstate__(self, state: object) -> None:
        self.parts.append(state)

    def __setitem__(self, key: object, value: object) -> None:
        self.entries[key] = value

    def append(self, item: object) -> None:
        self.parts.append(item)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name == "_rebuild_tensor_v2":
            return lambda buffer, offset, shape, strides, *rest: _Tensor(buffer, offset, shape, strides)
        return type(name, (_StandIn,), {})

    def persistent_load(self, identifier: Any) -> _Buffer:
        _, kind, key, *_ = identifier
        return _Buffer(key, _ELEMENTS.get(kind.__name__, "u1"))


def is_one(archive: zipfile.ZipFile) -> bool:
    return any(name.partition("/")[2] == _INDEX for name in archive.namelist())


def entries(archive: zipfile.ZipFile) -> Iterator[tuple[str, object]]:
    """Each array, number and text in it, under the keys that lead there."""
    folder = archive.namelist()[0].partition("/")[0]

    @functools.lru_cache(maxsize=1)  # views of one buffer mostly follow each other
    def whole(buffer: _Buffer) -> NDArray[Any]:
        return numpy.frombuffer(archive.read(f"{folder}/data/{buffer.key}"), buffer.element)

    with archive.open(f"{folder}/{_INDEX}") as index:
        root = _Unpickler(index).load()
    for label, leaf in _leaves(root, "", ()):
        if isinstance(leaf, _Tensor):
            data = whole(leaf.buffer)
            strides = [stride * data.itemsize for stride in leaf.strides]
            yield label, numpy.ndarray(leaf.shape, data.dtype, data, leaf.offset * data.itemsize, strides)
        elif isinstance(leaf, _Buffer):
            yield label, whole(leaf)
        elif isinstance(leaf, bytes):
            yield label, numpy.frombuffer(leaf, "u1")
        else:
            yield label, leaf


def _leaves(value: object, label: str, outer: tuple[int, ...]) -> Iterator[tuple[str, object]]:
    """`outer` has the ids of the containers that led here, to which this one may refer back."""
    children: list[tuple[object, object]]
    if isinstance(value, _StandIn) and type(value).__name__ == "encode":  # how this old protocol spells bytes
        yield label, str(value.parts[0]).encode("latin-1")
        return
    if isinstance(value, _StandIn):
        children = [*enumerate(value.parts), *value.entries.items()]
    elif isinstance(value, dict):
        children = list(value.items())
    elif isinstance(value, list | tuple):
        children = list(enumerate(value))
    else:
        yield label, value
        return
    for key, child in children:
        if id(child) not in outer:
            yield from _leaves(child, f"{label}/{key}" if label else str(key), (*outer, id(value)))
