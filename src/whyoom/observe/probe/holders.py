"""Everything that keeps one array's memory alive. A look gives each storage one holder, but all must let go."""

from __future__ import annotations

import gc

from ...record.terms import NOTEBOOK
from .chains import Chains
from .objects import is_a
from .roots import Roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .adapters.base import Adapter, Array
    from .chains import Node
    from .probe import Probe

MOST_HOLDERS = 12  # each takes a walk


class Holder:
    """`how` is `itself`, `view`, `gradient` or `graph`: what is at the end of the chain."""

    def __init__(self, chain: str, root: str, scope: str, users: bool, how: str) -> None:
        self.chain, self.root, self.scope, self.users, self.how = chain, root, scope, users, how


class Search:
    def __init__(self, probe: Probe, value: object) -> None:
        self.holders: list[Holder] = []
        self.is_complete, self.in_garbage = True, False
        self._probe, self._id = probe, id(value)
        self._adapters = {kind: adapter for adapter in probe.adapters for kind in adapter.types}
        adapter = self._adapter_for(value)
        self.is_array = adapter is not None
        self.array = adapter.describe(value) if adapter else None
        self.has_graph = self.array is not None and self.array.graph is not None
        if self.array:
            self.array.graph = None
        if adapter:
            self._search()

    def _adapter_for(self, value: object) -> Adapter | None:
        return next((adapter for kind, adapter in self._adapters.items() if is_a(value, kind)), None)

    def _search(self) -> None:
        """A walk finds only the shortest chain to each object. So each root that leads to it is then left out."""
        hidden = [root for adapter in self._probe.adapters for root in adapter.hidden_roots()]
        roots = Roots(self._probe.libraries, None, hidden)
        while found := self._walk(roots, everything=False):
            if len(self.holders) >= MOST_HOLDERS:
                self.is_complete = False
                return
            self.holders += found.values()
            for number in found:
                roots.values[number] = None
        roots.put_known_namespaces_last()
        found = self._walk(roots, everything=True)
        self.holders += [holder for number, holder in found.items() if not self._is_known(roots, number, holder)]

    def _is_known(self, roots: Roots, number: int, holder: Holder) -> bool:
        """The user's own variables again, or one of IPython's many ways to what it keeps."""
        if roots.is_known_namespace(number):
            return True
        in_notebook = any(each.scope == NOTEBOOK for each in self.holders)
        return in_notebook and holder.root.partition(".")[0] in ("sys", "builtins", "IPython", "ipykernel")

    def _walk(self, roots: Roots, everything: bool) -> dict[int, Holder]:
        objects, parents, garbage = roots.walk(tuple(self._adapters), everything)
        namespaces = {name: role for adapter in self._probe.adapters for name, role in adapter.namespaces.items()}
        chains, found = Chains(roots, objects, parents, namespaces), {}
        numbers: list[int] = []
        seen: dict[int, object] = {}
        for node, parent in zip(chains.nodes, parents):
            number = -1 - parent if parent < 0 else numbers[parent]
            numbers.append(number)
            how = None if number in found else self._relation(node, seen)
            if how:
                found[number] = Holder(chains.text(node), node.root.name, node.root.scope, node.root.users, how)
        self.in_garbage = any(id(child) == self._id for child in gc.get_referents(*garbage))
        return found

    def _relation(self, node: Node, seen: dict[int, object]) -> str | None:
        if id(node.value) == self._id:
            return "itself"
        adapter = self._adapter_for(node.value)
        other = adapter.describe(node.value) if adapter else None
        if adapter is None or other is None:
            return None
        if self._shares(other):
            return "view"
        if other.gradient and self._shares(other.gradient):
            return "gradient"
        saved = adapter.saved_by(other.graph, seen) if other.graph is not None else []
        return "graph" if any(map(self._shares, saved)) else None

    def _shares(self, other: Array) -> bool:
        own = self.array
        if own is None or not (own.has_address and other.has_address and own.size and other.size):
            return False
        return own.address < other.address + other.size and other.address < own.address + own.size
