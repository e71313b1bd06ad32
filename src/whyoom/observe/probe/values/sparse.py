"""Coalescing a sparse tensor, as an embedding's sparse gradient is before each step. Its rows set the size."""

from __future__ import annotations

import math

from ..placeholders import GUESSED
from .operators import unobserved
from .shadows import Shadow, card, forget, store, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..placeholders.steering import Steering

NAME, KEY = "aten::_coalesce", torch._C.DispatchKey.SparseCUDA


class Coalescing:
    def __init__(self, tensor: Any, steering: Steering) -> None:
        with torch._C.DisableTorchFunction(), unobserved():
            indices, sizes = Shadow(tensor._indices()), tensor.shape[: tensor.sparse_dim()]
            self._doubt, self._distinct = indices.doubt, None
            if indices.doubt and indices.extent:
                steering.note_shape(indices.doubt)
            if indices.doubt < GUESSED and indices.extent:
                values = indices.values()
                self._distinct = values[0].unique()[None] if len(sizes) == 1 else values.unique(dim=1)
            count = min(tensor._nnz(), math.prod(sizes)) if self._distinct is None else self._distinct.shape[1]
            card.whyoom_card_plant(True, count)

    def finish(self, result: Any, error: BaseException | None) -> Any:
        card.whyoom_card_plant(False, 0)
        if error is not None:
            return None
        with torch._C.DisableTorchFunction(), unobserved():
            forget(result._values())
            if self._distinct is not None and self._distinct.shape == result._indices().shape:
                store(result._indices(), self._distinct, self._doubt)
            else:
                forget(result._indices())
        return result
