"""The remedy `loader-budget` for a DataLoader: workers are handed their next indices later, and nothing else changes.

Each batch still goes to the worker that it would have gone to, so the batches and their order are the same.
"""

from __future__ import annotations

from .. import guest
from ..objects import leaves
from ..remedies import LEAST_ITEMS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..remedies import Remedy


def bound_queues(iterator_type: Any, array_types: tuple[type, ...], remedy: Remedy) -> None:
    put, process = iterator_type._try_put_index, iterator_type._process_data

    def put_within_budget(iterator: Any) -> None:
        slots = iterator._prefetch_factor * iterator._num_workers
        while len(iterator._task_info) < min(slots, iterator.__dict__.get("_whyoom_slots", LEAST_ITEMS)):
            sent = iterator._send_idx
            put(iterator)
            if iterator._send_idx == sent:
                return

    def weigh_and_process(iterator: Any, batch: object, *arguments: object) -> Any:
        size = sum([array.nbytes for array in leaves(batch, array_types, most=1024)])
        slots, allowed = iterator._prefetch_factor * iterator._num_workers, remedy.items_within_budget(size)
        if "_whyoom_slots" not in iterator.__dict__ and allowed < slots:
            change = f"{iterator._num_workers} workers × prefetch_factor {iterator._prefetch_factor}"
            guest.quietly(lambda: remedy.note((slots - allowed) * size, change))
        iterator._whyoom_slots = allowed
        return process(iterator, batch, *arguments)

    iterator_type._try_put_index, iterator_type._process_data = put_within_budget, weigh_and_process
