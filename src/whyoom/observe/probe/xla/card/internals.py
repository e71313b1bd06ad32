"""The parts of JAX that the card changes or calls."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

jax: Any = sys.modules["jax"]
numpy: Any = sys.modules["numpy"]
core, compiler, bridge = jax._src.core, jax._src.compiler, jax._src.xla_bridge
pxla, partial_eval = jax._src.interpreters.pxla, jax._src.interpreters.partial_eval
mlir = jax._src.interpreters.mlir
native, xla_client = jax._src.lib._jax, jax._src.lib.xla_client
ArrayImpl = jax._src.array.ArrayImpl
_shardings = jax._src.sharding_impls
on_one_device = getattr(_shardings, "make_single_device_sharding", None) or _shardings.SingleDeviceSharding
put_shards = xla_client.batched_device_put  # as it was


def physical(value: Any) -> Any:
    """The plain array within a random key."""
    return getattr(value, "_base_array", value)


def shards_of(array: Any) -> list[Any]:
    return list(array._arrays) if array.sharding.num_devices > 1 else [array]
