"""Copies to the card, between cards and from them. JAX makes all of them through two functions."""

from __future__ import annotations

import ctypes

from .driver import may_lack_support
from .internals import ArrayImpl, core, jax, numpy, put_shards, shards_of, xla_client
from .storage import TRUE, is_small

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .client import Client
    from .storage import Storage

BUFFER_SLOT = 160  # `tp_as_buffer`, in a type object


class Transfers:
    def __init__(self, client: Client, storage: Storage) -> None:
        self._client, self._storage = client, storage
        self._copy_arrays = xla_client.batched_copy_array_to_devices_with_sharding

    def install(self) -> None:
        xla_client.batched_device_put = self._put
        xla_client.batched_copy_array_to_devices_with_sharding = self._copy
        in_place = vars(ArrayImpl)["_value"]
        ArrayImpl._value = property(
            lambda array: self._fetch(array) if self._is_on_a_card(array) else in_place.__get__(array)
        )
        fetch_ahead = ArrayImpl.copy_to_host_async  # whose copy would keep the block, for a while
        ArrayImpl.copy_to_host_async = lambda array: None if self._is_on_a_card(array) else fetch_ahead(array)
        ArrayImpl.__array__ = lambda array, dtype=None, context=None, copy=None: _as_numpy(array._value, dtype, copy)
        ctypes.c_void_p.from_address(id(ArrayImpl) + BUFFER_SLOT).value = None  # by which NumPy would pass those by
        if hasattr(jax._src.config, "use_cpp_shard_args"):  # it would pass both by
            jax.config.update(jax._src.config.use_cpp_shard_args.name, False)

    @may_lack_support
    def _put(
        self,
        aval: Any,
        sharding: Any,
        sources: list[Any],
        devices: list[Any],
        committed: bool = True,
        force_copy: bool = False,
        **more: Any,
    ) -> Any:
        if not (devices and self._client.has(devices[0])):
            sources = [numpy.asarray(each) if self._is_on_a_card(each) else each for each in sources]
            return put_shards(aval, sharding, sources, devices, committed, force_copy, **more)
        shards = [self._shard(aval, sharding, source, device, force_copy) for source, device in zip(sources, devices)]
        return ArrayImpl(aval, sharding, shards, committed=committed, _skip_checks=True)

    @may_lack_support
    def _copy(
        self, arrays: list[Any], device_lists: list[Any], shardings: list[Any], semantics: list[Any]
    ) -> list[Any]:
        copies = []
        for array, devices, sharding, how in zip(arrays, device_lists, shardings, semantics):
            if not (self._is_on_a_card(array) or self._client.has(devices[0])):
                copies += self._copy_arrays([array], [devices], [sharding], [how])
            elif array.sharding == sharding and how.name == "REUSE_INPUT":
                copies.append(ArrayImpl(array.aval, sharding, shards_of(array), committed=True, _skip_checks=True))
            else:
                aval = core.ShapedArray(array.shape, array.dtype, weak_type=array.weak_type)
                aval = core.update_aval_with_sharding(aval, sharding)
                copies.append(
                    self._put(aval, sharding, shards_of(array), list(devices), True, how.name == "ALWAYS_COPY")
                )
        return copies

    def _fetch(self, array: Any) -> Any:
        """A view of an array on the CPU would keep its block, as a copy from a real card does not."""
        array._check_if_deleted()
        if not is_small(array.aval):
            return self._storage.zeros(array.aval)
        values = numpy.empty(array.shape, array.dtype)
        for shard, index in zip(shards_of(array), array.sharding.devices_indices_map(array.shape).values()):
            values[index] = self._storage.values_of(shard)
        values.flags.writeable = False
        return values

    def _is_on_a_card(self, value: Any) -> bool:
        return isinstance(value, ArrayImpl) and self._client.has(value.sharding._device_assignment[0])

    def _shard(self, aval: Any, sharding: Any, source: Any, device: Any, force_copy: bool) -> Any:
        is_on_a_card = self._is_on_a_card(source)
        if (
            is_on_a_card
            and not force_copy
            and source.devices() == {device}
            and source.sharding.memory_kind == sharding.memory_kind
        ):
            return source
        state = self._storage.state_of(source) if is_on_a_card else TRUE
        return self._storage.make(aval, sharding, device, numpy.asarray(source) if is_small(aval) else None, state)


def _as_numpy(values: Any, dtype: Any, copy: bool | None) -> Any:
    return numpy.array(values, dtype) if copy else numpy.asarray(values, dtype)
