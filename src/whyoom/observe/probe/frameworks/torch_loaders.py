"""DataLoaders that start workers: their queues, and the Python objects that the workers inherit."""

from __future__ import annotations

import sys
import time

from .. import guest
from ..looks.chains import Chains
from ..looks.datasets import large_collections
from ..looks.roots import Roots
from ..objects import leaves
from ..remedies import Remedy
from .torch_budget import bound_queues

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Adapter

MOST_LOADERS = 256


class Loaders:
    def __init__(self, adapter: Adapter) -> None:
        self._probe = adapter.probe
        module = sys.modules["torch.utils.data.dataloader"]
        self._loader_type = module.DataLoader
        self._facts: dict[int, dict[str, Any]] = {}  # by the loader's id
        self._unweighed: dict[int, dict[str, Any]] = {}  # by the iterator's id
        self._starting: dict[str, Any] = {}
        self._iterators: dict[int, Any] = {}  # weak references without callbacks, which would run in the job
        guest.watch(module.DataLoader.__init__, None, self._made, False)
        guest.watch(module._MultiProcessingDataLoaderIter.__init__, self._before_start, self._after_start, False)
        guest.watch(module._BaseDataLoaderIter.__next__, None, self._delivered, False)
        remedy = Remedy(self._probe, "loader-budget")
        if remedy:
            numpy = sys.modules.get("numpy")
            arrays = adapter.types + ((numpy.ndarray,) if numpy else ())
            bound_queues(module._MultiProcessingDataLoaderIter, arrays, remedy)

    def iterators(self) -> list[object]:
        self._iterators = {key: weak for key, weak in self._iterators.items() if weak() is not None}
        return [weak() for weak in self._iterators.values()]

    def _made(self, loader: object, nothing: object) -> None:
        if len(self._facts) == MOST_LOADERS:
            del self._facts[next(iter(self._facts))]
        self._facts[id(loader)] = {"type": "loader", "site": guest.site_here()}

    def _before_start(self, arguments: tuple[Any, ...]) -> None:
        """Before the fork, because afterwards touching the data set would copy its pages."""
        loader = arguments[1]
        if id(loader) not in self._facts:
            self._made(loader, None)
        facts = self._starting = self._facts[id(loader)]
        if "holder" not in facts:
            guest.thoroughly(lambda: self._inspect(loader, facts))

    def _inspect(self, loader: object, facts: dict[str, Any]) -> None:
        roots = Roots(self._probe.libraries)
        chains = Chains(roots, *roots.walk((self._loader_type,))[:2])
        facts["holder"] = chains.users_name(loader) or "DataLoader"
        dataset = (guest.attributes(loader) or {}).get("dataset")
        facts["collections"] = large_collections(dataset, f"{facts['holder']}.dataset", roots, self._probe.scene.stores)

    def _after_start(self, iterator: object, nothing: object) -> None:
        attributes, facts = guest.attributes(iterator) or {}, self._starting
        facts["pids"] = [worker.pid for worker in attributes.get("_workers", ())]
        facts["depth"] = attributes.get("_prefetch_factor") or 0
        facts["time"] = time.monotonic()
        guest.publish_site(facts["site"])
        self._probe.write(facts, "head")
        if "batch_bytes" not in facts:
            self._unweighed[id(iterator)] = facts

    def _delivered(self, iterator: object, batch: object) -> None:
        if len(self._iterators) < MOST_LOADERS:
            self._iterators[id(iterator)] = sys.modules["_weakref"].ref(iterator)
        facts = self._unweighed.pop(id(iterator), None)
        if facts is None or batch is None:
            return
        adapters = [adapter for adapter in self._probe.scene.sources if not adapter.is_busy()]
        arrays = [adapter.describe(value) for adapter in adapters for value in leaves(batch, adapter.types, most=1024)]
        facts["batch_bytes"] = sum({array.address: array.size for array in arrays if array}.values())
        self._probe.write(facts, "head")
