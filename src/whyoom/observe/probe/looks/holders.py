"""Everything that keeps one array's memory alive. A look gives each storage one holder, but all must let go."""

from __future__ import annotations

import gc

from ....record.terms import NOTEBOOK
from ..objects import is_a
from .chains import Chains
from .roots import Roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .arrays import Array, Source
    from .chains import Node
    from .scene import Scene

MOST_HOLDERS = 12  # each takes a walk


class Holder:
    """`how` is `itself`, `view`, `gradient` or `graph`: what is at the end of the chain."""

    def __init__(self, chain: str, root: str, scope: str, users: bool, how: str) -> None:
        self.chain, self.root, self.scope, self.users, self.how = chain, root, scope, users, how


class Search:
    def __init__(self, scene: Scene, value: object) -> None:
        self.holders: list[Holder] = []
        self.is_complete, self.in_garbage = True, False
        self._scene, self._id = scene, id(value)
        self._sources = {kind: source for source in scene.sources for kind in source.types}
        source = self._source_for(value)
        self.is_array = source is not None
        self.array = source.describe(value) if source else None
        self.has_graph = self.array is not None and self.array.graph is not None
        if self.array:
            self.array.graph = None
        if source:
            self._search()

    def _source_for(self, value: object) -> Source | None:
        return next((source for kind, source in self._sources.items() if is_a(value, kind)), None)

    def _search(self) -> None:
        """A walk finds only the shortest chain to each object. So each root that leads to it is then left out."""
        hidden = [root for source in self._scene.sources for root in source.hidden_roots()]
        roots = Roots(self._scene.context.libraries, None, hidden)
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
        objects, parents, garbage = roots.walk(tuple(self._sources), everything)
        namespaces = {name: role for source in self._scene.sources for name, role in source.namespaces.items()}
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
        source = self._source_for(node.value)
        other = source.describe(node.value) if source else None
        if source is None or other is None:
            return None
        if self._shares(other):
            return "view"
        if other.gradient and self._shares(other.gradient):
            return "gradient"
        saved = source.saved_by(other.graph, seen) if other.graph is not None else []
        return "graph" if any(map(self._shares, saved)) else None

    def _shares(self, other: Array) -> bool:
        own = self.array
        if own is None or not (own.has_address and other.has_address and own.size and other.size):
            return False
        return own.address < other.address + other.size and other.address < own.address + own.size
