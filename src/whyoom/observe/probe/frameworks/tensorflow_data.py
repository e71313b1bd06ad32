"""The stages of a tf.data pipeline that keep elements: prefetch, shuffle, and a cache in memory."""

from __future__ import annotations

import sys
import time

from .. import guest
from ..objects import type_name
from ..remedies import Remedy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..context import Context

_MODULE = "tensorflow.python.data.ops.{}_op"
_KINDS = {"_PrefetchDataset": "prefetch", "_ShuffleDataset": "shuffle", "CacheDataset": "cache"}
MOST_QUEUES, MOST_STAGES = 256, 64


class Pipelines:
    def __init__(self, context: Context, tf: Any) -> None:
        self._context, self._tf = context, tf
        self._sites: set[int] = set()
        self._remedy = Remedy(context, "loader-budget")
        for name, kind in _KINDS.items():  # each is loaded when a pipeline first needs it
            context.when_imported(_MODULE.format(kind), sys.modules["functools"].partial(self._watch, name, kind))

    def _watch(self, name: str, kind: str) -> None:
        stage = getattr(sys.modules.get(_MODULE.format(kind)), name, None)
        if stage is None:
            self._context.notice(f"tf.data's `{kind}` is not as its adapter expects, so its buffer is unseen.")
            return
        guest.watch(stage.__init__, None, self._made, False)
        if kind == "prefetch" and self._remedy:
            self._bound(stage)

    def _made(self, stage: Any, nothing: object) -> None:
        site, kind = guest.site_here(), _KINDS.get(type_name(stage))
        attributes = guest.attributes(stage) or {}
        if site in self._sites or len(self._sites) == MOST_QUEUES or "_variant_tensor_attr" not in attributes:
            return
        self._sites.add(site)
        if kind is None or (kind == "cache" and self._value(attributes["_filename"]) != b""):
            return
        slots = self._value(attributes["_buffer_size"]) if kind != "cache" else None
        if kind == "prefetch" and (slots is None or slots < 0):
            return  # AUTOTUNE has a budget of its own
        guest.publish_site(site)
        event = {"type": "queue", "time": time.monotonic(), "site": site, "kind": kind, "sizes": self._sizes(stage)}
        self._context.write({**event, "slots": int(slots) if slots and slots > 0 else None}, "head")

    def _value(self, tensor: Any) -> Any:
        return self._tf.get_static_value(tensor)

    def _sizes(self, dataset: Any) -> list[int]:
        """Of an element's tensors, where their shapes are known but for the batch."""
        specs = [spec for spec in self._tf.nest.flatten(dataset.element_spec) if isinstance(spec, self._tf.TensorSpec)]
        sizes = []
        for spec in specs:
            shape = spec.shape.as_list() if spec.shape.rank and spec.dtype.is_numpy_compatible else [None, None]
            size = spec.dtype.size * (shape[0] or self._batch_size(dataset))
            for length in shape[1:]:
                size *= length or 0
            if size:
                sizes.append(size)
        return sizes

    def _batch_size(self, dataset: Any) -> int:
        stages = [dataset]
        for stage in stages:
            size = (guest.attributes(stage) or {}).get("_batch_size")
            if size is not None:
                return int(self._value(size) or 0)
            stages += stage._inputs()[: MOST_STAGES - len(stages)]
        return 0

    def _bound(self, stage: Any) -> None:
        make = stage.__init__

        def within_budget(this: Any, source: Any, buffer_size: Any, *arguments: Any, **keywords: Any) -> None:
            item = sum(self._sizes(source))
            slots = None if buffer_size is None else self._value(self._tf.cast(buffer_size, "int64"))
            if item and slots is not None and slots > self._remedy.items_within_budget(item):
                buffer_size = self._remedy.items_within_budget(item)
                guest.quietly(lambda: self._remedy.note(int(slots - buffer_size) * item, f"prefetch({slots})"))
            make(this, source, buffer_size, *arguments, **keywords)

        stage.__init__ = within_budget
