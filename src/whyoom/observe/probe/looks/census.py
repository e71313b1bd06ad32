"""One look: every array that can be found, each storage given to one role and one holder."""

from __future__ import annotations

from ....record.terms import FORWARD, LOSS
from .blocks import Blocks
from .caches import is_in_a_cache, kept_by_layers
from .chains import Chains
from .cycles import Garbage
from .holdings import LEAST_BLOCK, Holding, Storage
from .roots import Roots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from types import TracebackType
    from typing import Any

    from .arrays import Array, Source
    from .chains import Node
    from .scene import Scene

# A storage that plays several roles counts for the first. What a graph merely shares with
# something older, such as a slice of the data set, stays with its other holder.
_ROLES = ("parameter", "gradient", "optimizer", "cache", "input", "saved", "array", "shared", "garbage")
_RANKS = {role: rank for rank, role in enumerate(_ROLES)}
_MODEL_STATE = ("parameter", "gradient", "optimizer")
MOST_NAMED = 40


class Census:
    def __init__(self, scene: Scene, failure: TracebackType | None, everything: bool) -> None:
        self._scene = scene
        self._blocks = Blocks()
        owners = {kind: role for source in scene.sources for kind, role in source.owners.items()}
        hidden = [root for source in scene.sources for root in source.hidden_roots()]
        owners_code = tuple([folder for source in scene.sources for folder in source.owners_code])
        self.roots = Roots(scene.context.libraries, failure, hidden, tuple(owners), owners_code)
        self._roles = {key: role for source in scene.sources for key, role in source.roles.items()}
        self.datasets = tuple([kind for source in scene.sources for kind in source.datasets])
        self.pinned = sum([source.pinned() for source in scene.sources])
        self._storages: dict[int, Storage] = {}
        self._holdings: dict[object, Holding] = {}
        self._holdings_of_nodes: dict[tuple[str, int, int | None], Holding] = {}
        self._parameter_shapes: set[tuple[int, ...]] = set()
        self._sources = {kind: source for source in scene.sources for kind in source.types}
        # In a forked worker, the search of the whole heap would only find the parent's arrays again.
        everything = everything and (not scene.context.forked or scene.progress.backwards > 0)
        objects, parents, garbage = self.roots.walk(tuple(self._sources), everything)
        self._chains = Chains(
            self.roots,
            objects,
            parents,
            {name: role for source in scene.sources for name, role in source.namespaces.items()},
            owners,
            {argument for source in scene.sources for argument in source.arguments},
            {link: role for source in scene.sources for link, role in source.links.items()},
            tuple([kind for source in scene.sources for kind in source.compiled]),
            {link: role for source in scene.sources for link, role in source.attributes.items()},
        )
        self._count_reachable()
        self._count_garbage(Garbage(garbage, tuple(self._sources)))

    def _source_for(self, value: object) -> Source | None:
        return next((source for kind, source in self._sources.items() if issubclass(type(value), kind)), None)

    def _arrays_among(self, nodes: list[Node]) -> Iterator[tuple[Node, Source, Array]]:
        for node in nodes:
            source = self._source_for(node.value)
            array = source.describe(node.value) if source else None
            if source is not None and array is not None:
                yield node, source, array
                yield from [(node, source, shard) for shard in array.more_shards]

    def _cached_by_layers(self) -> set[int]:
        if self._scene.progress.backwards:
            return set()
        attributes = [node for node in self._chains.nodes if node.link.startswith(".")]
        return kept_by_layers([(node, array) for node, _, array in self._arrays_among(attributes)])

    def _count_reachable(self) -> None:
        heads: list[tuple[int, int, Source, Any, Node]] = []
        cached = self._cached_by_layers()
        for node, source, array in self._arrays_among(self._chains.nodes):
            role = self._roles.get(id(node.value), array.role)
            if role == "state":
                role = node.role or "parameter"
            elif role != "parameter":
                role = node.role or role
            if (
                role != "optimizer"
                and array.library == "torch"
                and (id(node.value) in cached or is_in_a_cache(array, node))
            ):
                role = "cache"
            if not array.has_address and not self._locate(array, role):
                continue
            if role == "input" and self._is_new(array):
                role = "array"  # it only has the address that an input had
            holding = self._holding(role, node, array.device)
            holding.note(array, node)
            self._claim(array, role, holding, holding.sampling)
            if role == "parameter":
                self._parameter_shapes.add(array.shape)
            if array.gradient:
                self._claim(array.gradient, "gradient", self._holding("gradient", node, array.device))
            if array.graph is not None:
                heads.append((array.age, len(heads), source, array.graph, node))
        # Oldest first, so that a long history goes to the tensor that carries it on, not to the latest loss.
        seen: dict[int, object] = {}
        for _, _, source, head, node in sorted(heads, key=lambda entry: entry[:2]):
            known = len(seen)
            for array in source.saved_by(head, seen):
                holding = self._holding("saved", node, array.device)
                holding.note(array, node)
                self._claim(array, "saved", holding)
            self._holding("saved", node, None).nodes += len(seen) - known

    def _locate(self, array: Array, role: str) -> bool:
        """A large array that has no block of its size is a view, or not yet computed."""
        block = self._blocks.take_like(array.size, array.device, oldest=role in _MODEL_STATE)
        array.address, array.is_pooled = (block.address, False) if block else (array.address, True)
        return block is not None or array.size < LEAST_BLOCK

    def _is_new(self, array: Array) -> bool:
        block = self._blocks.around(array.address)
        return block is not None and block.tick == self._scene.progress.tick

    def _count_garbage(self, garbage: Garbage) -> None:
        seen: dict[int, object] = {}
        found: list[tuple[object, Source, Array]] = []
        for value in garbage.arrays:
            source = self._source_for(value)
            array = source.describe(value) if source else None
            if source and array and (array.has_address or self._locate(array, "garbage")):
                found.append((value, source, array))
        for value, source, array in sorted(found, key=lambda each: -each[2].size):  # a cycle is named after its first
            arrays = [array, *(source.saved_by(array.graph, seen) if array.graph is not None else ())]
            blocks = [self._blocks.around(each.address) for each in arrays]
            site = next((block.site for block in blocks if block), 0)
            for each in arrays + ([array.gradient] if array.gradient else []):
                key = ("garbage", site, each.device)
                if key not in self._holdings:
                    cycle = garbage.cycle_holding(value)
                    self._holdings[key] = self._holdings.setdefault(
                        ("garbage", cycle.path, each.device), Holding("garbage", each.device, cycle)
                    )
                self._holdings[key].note(each, None)
                self._claim(each, "garbage", self._holdings[key])

    def _holding(self, role: str, node: Node, device: int | None) -> Holding:
        holder = node.lineage()[0] if role in _MODEL_STATE else node.holder
        holding = self._holdings_of_nodes.get((role, id(holder), device))
        if holding is None:
            key = (
                role,
                id(holder.root) if holder.root.scope or holder.root.users else 0,
                self._chains.text(holder, keys=False),
                device,
            )
            holding = self._holdings.setdefault(key, Holding(role, device))
            self._holdings_of_nodes[role, id(holder), device] = holding
            holding.holders.append(holder)
        return holding

    def _claim(self, array: Array, role: str, holding: Holding, sampling: float = 1) -> None:
        if not array.size:
            return
        block = None if array.is_pooled else self._blocks.around(array.address)
        if role == "saved" and not (block and block.stage in (FORWARD, LOSS)):
            role = "shared"
        if role == "input" and block and array.viewed * 2 < block.size:  # a slice of the data set
            role = "shared"
        address = block.address if block else array.address
        storage = self._storages.setdefault(address, Storage(address, array.size, block))
        storage.viewed += int(array.viewed * sampling)
        if array.is_pinned:
            storage.pinned = max(storage.pinned, array.size)
            storage.viewed += array.viewed  # up to half of its block is the allocator's rounding, and no buffer
        is_wider = _RANKS[role] == storage.rank and array.viewed > 2 * storage.widest
        if storage.holding is None or _RANKS[role] < storage.rank or is_wider:
            storage.holding, storage.rank, storage.widest = holding, _RANKS[role], array.viewed

    def on_host(self) -> list[tuple[int, int]]:
        """The address and size of each storage there."""
        storages = self._storages.values()
        return [(each.address, each.size) for each in storages if each.holding and each.holding.device is None]

    def unclaimed(self, on_devices: bool) -> int:
        """Bytes in blocks that no array explains, apart from those too new to have been given a name."""
        if on_devices and any(source.has_whole_pools and source.allocators() for source in self._scene.sources):
            return 0  # the blocks there are whole pools
        blocks = [block for block in self._blocks.all if (block.device is not None) == on_devices]
        tick, newest = self._scene.progress.tick, max((block.serial for block in blocks), default=0)
        old = [block for block in blocks if block.serial != newest and (not tick or block.tick < tick)]
        return sum(block.size for block in old if block.address not in self._storages)

    def holdings(self, on_host: int, on_devices: int) -> list[dict[str, object]]:
        """As `record.events.Holding`: the largest by name, and the rest of each role together.

        The arguments are the live bytes against which a holder is small or large.
        """
        for storage in self._storages.values():
            if storage.holding:
                storage.holding.storages.append(storage)
                storage.holding = None  # a cycle here would keep the job's arrays alive
        distinct = list({id(holding): holding for holding in self._holdings.values()}.values())
        ranked = sorted(distinct, key=lambda holding: -holding.weight())
        rest: dict[tuple[str, int | None], Holding] = {}
        for holding in ranked[MOST_NAMED:]:
            kind = holding.role, holding.device
            rest.setdefault(kind, Holding(*kind)).storages += holding.storages
        return [
            {
                **holding.sizes(self._scene.context.tapped),
                **holding.names(self._chains, self._parameter_shapes),
                **holding.keeper(self.roots, self._scene.stores),
                **holding.contents(self.datasets),
                **holding.uses(self.roots, self._scene, self._parameter_shapes),
                **holding.lines(self.roots, self._scene.stores, on_host if holding.device is None else on_devices),
            }
            for holding in (*ranked[:MOST_NAMED], *rest.values())
            if holding.storages or holding.nodes or holding.arrays
        ]
