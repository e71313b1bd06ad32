"""A stand-in for JAX's generator of random bits, in a program that only makes a model's first weights.

The real one is some hundred operations on each element, and takes minutes and gigabytes to compile for a large model.
Both are fused into whatever uses the bits, so neither needs a buffer.
"""

from __future__ import annotations

import contextlib
import dataclasses

from .internals import jax, mlir

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


@contextlib.contextmanager
def cheap_random_bits(is_wanted: bool) -> Iterator[None]:
    rules = mlir._platform_specific_lowerings["cuda"]
    real = {primitive: rule for primitive, rule in rules.items() if is_wanted and primitive.name == "threefry2x32"}
    for primitive, entry in real.items():
        rules[primitive] = dataclasses.replace(entry, rule=mlir.lower_fun(_mixed, multiple_results=True))
    try:
        yield
    finally:
        rules.update(real)


def _mixed(first_key: Any, second_key: Any, first_count: Any, second_count: Any) -> tuple[Any, Any]:
    words = jax.numpy.broadcast_arrays(first_key, second_key, first_count, second_count)
    return words[0] ^ words[2], words[1] ^ words[3]
