"""The card's arrays. Each shard is a real array on the CPU, over memory whose end tells when its block is free.

A large one is *hollow*: it lies over pages of zeros that are never written, and so take no memory.
"""

from __future__ import annotations

import mmap
import threading
import weakref
from collections import deque
from math import prod

from ... import guest
from . import driver
from .allocator import rounded
from .internals import core, jax, native, numpy, on_one_device, put_shards, shards_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .client import Client

MOST_FLOATS, MOST_INTEGERS = 1 << 16, 1 << 20  # in an array whose values are kept
ALIGNMENT = 64  # without it, XLA would copy the memory
ZEROS_BYTES, NO_RESERVE = 1 << 42, 0x4000
TRUE, GUESSED, HOLLOW = range(3)


def is_exact(aval: Any) -> bool:
    """Whether it holds integers, booleans or keys; or is a token."""
    return not (hasattr(aval, "dtype") and jax.dtypes.issubdtype(aval.dtype, numpy.inexact))


def is_small(aval: Any) -> bool:
    return bool(prod(getattr(aval, "shape", ())) <= (MOST_INTEGERS if is_exact(aval) else MOST_FLOATS))


class Block:
    def __init__(self, device: int, address: int, size: int) -> None:
        self.device, self.address, self.size = device, address, size


class Shard:
    def __init__(self, block: Block | None, state: int, view: Any) -> None:
        self.view = weakref.ref(view)
        self.block, self.state = block, state  # no block, if it is empty or in the host's memory


class Storage:
    def __init__(self, client: Client, at_refusal: Callable[[], None]) -> None:
        self._client, self._at_refusal, self._lock = client, at_refusal, threading.RLock()
        self._shards: dict[int, Shard] = {}  # by their addresses on the host
        self._ended: deque[Shard] = deque()  # a finalizer may run at any point, so it only adds to this
        self._zeros = mmap.mmap(-1, ZEROS_BYTES, mmap.MAP_PRIVATE | NO_RESERVE, mmap.PROT_READ)
        self._offset = 0

    def find(self, shard: Any) -> Shard | None:
        return self._shards.get(shard.unsafe_buffer_pointer())

    def state_of(self, array: Any) -> int:
        found = self.find(shards_of(array)[0])
        return found.state if found else TRUE

    def settle(self) -> None:
        """Frees the blocks of the arrays that have gone."""
        native.collect_garbage()
        with self._lock:
            while self._ended:
                self.give_back(self._ended.popleft().block)

    def take(self, device: int, size: int, aval: Any = None, program: int = 0) -> Block | None:
        """For one array, or for all the temporaries of a program."""
        if not size:
            return None
        self.settle()
        allocator, size = self._client.allocators[device], rounded(size)
        purpose = (program, "", None) if aval is None else (0, aval.dtype.name, aval.shape)
        with self._lock:
            address = allocator.take(size)
            guest.book(device, address or 0, size, allocator.live, allocator.reserved, *purpose)
        return Block(device, address, size) if address else self._refuse(size)

    def give_back(self, block: Block | None) -> None:
        if block:
            allocator = self._client.allocators[block.device]
            with self._lock:
                allocator.give_back(block.address, block.size)
                guest.book(block.device, block.address, -block.size, allocator.live, allocator.reserved, 0, "", None)

    def _refuse(self, size: int) -> NoReturn:
        guest.quietly(self._at_refusal)
        raise jax.errors.JaxRuntimeError(f"RESOURCE_EXHAUSTED: Out of memory while trying to allocate {size} bytes.")

    def make(self, aval: Any, sharding: Any, device: Any, values: Any, state: int, block: Block | None = None) -> Any:
        """One shard of such an array, from its `values`, or hollow without them. It may take over a `block`."""
        aval = core.ShapedArray(sharding.shard_shape(aval.shape), aval.dtype)
        size = prod(aval.shape) * aval.dtype.itemsize
        if values is None and jax.dtypes.itemsize_bits(aval.dtype) < 8:  # XLA copies these, so their end goes unseen
            driver.note_unanswered(f"JAX's large arrays of {aval.dtype.name}")
        if block is None and sharding.memory_kind == device.default_memory().kind:
            block = self.take(device.id, prod(aval.shape) * jax.dtypes.itemsize_bits(aval.dtype) // 8, aval)
        memory = self._hollow(size) if values is None else _aligned(size)
        view = numpy.ndarray(aval.shape, aval.dtype, memory)
        if values is not None:
            view[...] = values
        alone = on_one_device(device, memory_kind=sharding.memory_kind)
        array = put_shards(aval, alone, [view], [device], True, enable_x64=True)
        address, shard = array.unsafe_buffer_pointer(), Shard(block, HOLLOW if values is None else state, view)
        self._shards[address] = shard
        weakref.finalize(view, self._end, address, shard).atexit = False
        return array

    def zeros(self, aval: Any) -> Any:
        return numpy.ndarray(aval.shape, aval.dtype, self._zeros)

    def values_of(self, shard: Any) -> Any:
        """Of a small one. It may be fresh from a program that ran on the CPU."""
        found = self.find(shard)
        return shard._single_device_array_to_np_array_did_copy()[0] if found is None else found.view()

    def _hollow(self, size: int) -> memoryview:
        """Each begins a little further on, so that its address tells it from the others."""
        with self._lock:
            self._offset += ALIGNMENT
            return memoryview(self._zeros)[self._offset : self._offset + size]

    def _end(self, address: int, shard: Shard) -> None:
        if self._shards.get(address) is shard:
            del self._shards[address]
        self._ended.append(shard)


def _aligned(size: int) -> Any:
    memory = numpy.empty(size + 2 * ALIGNMENT, numpy.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :]
