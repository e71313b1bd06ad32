"""What one holder keeps alive in one role and one pool, and how that is told in the record."""

from __future__ import annotations

from .. import guest
from ..objects import bound, is_a, length, type_name
from . import keepers
from .chains import last_name, owner_of
from .contents import sample
from .roots import LEAST_THREADS
from .statements import giving_the_key, in_scope, stores_into
from .stores import as_recorded, naming

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .arrays import Array
    from .blocks import Block
    from .chains import Chains, Node
    from .cycles import Cycle
    from .roots import Roots
    from .scene import Scene
    from .stores import Store, Stores
    from .uses import Uses

LEAST_BLOCK = 64 << 10  # the tap's
MOST_FOLLOWED = 20_000  # of one collection's items, by the walk
MOST_KEYS = 64  # that a user would write out
LEAST_SHAPES = 4  # in a dictionary, for a key that equals a size to be no chance
NODE_BYTES = 1024  # roughly what an autograd node costs; used only to rank holders

# Reading bytecode is worth it only for a holder that could become a finding.
NOTABLE_SHARE, LEAST_NOTABLE, NOTABLE_NODES = 0.02, 4 << 20, 500
LEAST_SAMPLED = 32 << 20  # less is never a finding


class Storage:
    __slots__ = ("address", "block", "holding", "pinned", "rank", "size", "viewed", "widest")

    def __init__(self, address: int, size: int, block: Block | None) -> None:
        self.address, self.size, self.block = address, block.size if block else size, block
        self.viewed = self.rank = self.pinned = 0
        self.widest = 0  # what its holder's own array views
        self.holding: Holding | None = None


class Holding:
    def __init__(self, role: str, device: int | None, cycle: Cycle | None = None) -> None:
        self.role, self.device, self.cycle = role, device, cycle
        self.holders: list[Node] = []  # several when they differ only in a key
        self.storages: list[Storage] = []
        self.arrays = self.nodes = 0
        self._shapes: list[tuple[int, ...]] = []
        self._largest: Array | None = None
        self._example: Node | None = None

    @property
    def sampling(self) -> float:
        """How many items each one that the walk saw stands for."""
        return max(1, self.holders[0].length / MOST_FOLLOWED) * self.holders[0].thinning if self.holders else 1

    def note(self, array: Array, node: Node | None) -> None:
        self.arrays += 1
        self._shapes.append(array.shape)
        if self._largest is None or array.size > self._largest.size:
            self._largest, self._example = array, node

    def weight(self) -> int:
        return sum(storage.size for storage in self.storages) + self.nodes * NODE_BYTES

    def _blocks(self) -> list[Block]:
        return [storage.block for storage in self.storages if storage.block]

    def sizes(self, tapped: bool) -> dict[str, object]:
        blocks = self._blocks()
        sites: dict[int, int] = {}
        for block in blocks:
            sites[block.site] = sites.get(block.site, 0) + block.size
        sizes: dict[int, int] = {}
        is_remade = self.role in ("parameter", "optimizer") and self._largest and self._largest.library == "jax"
        for block in blocks if self.role == "gradient" or is_remade else ():
            sizes[block.size] = sizes.get(block.size, 0) + 1
        for site in sites:
            guest.publish_site(site)
        loose = [storage for storage in self.storages if not storage.block]
        mapped = sum(each.size for each in loose if tapped and self.device is None and each.size >= LEAST_BLOCK)
        small = sum(storage.size for storage in loose) - mapped
        unseen = int(small * (self.sampling - 1))
        ticks = {block.tick for block in blocks}
        return {
            "role": self.role,
            **({} if self.device is None else {"device": self.device}),
            "arrays": int(self.arrays * self.sampling),
            "nodes": self.nodes,
            "size": sum(storage.size for storage in self.storages) + unseen,
            "viewed": sum(min(storage.size, storage.viewed) for storage in self.storages) + unseen,
            "small": small + unseen,
            "mapped": mapped,
            "pinned": sum(storage.pinned for storage in self.storages),
            "blocks": [block.serial for block in blocks],
            "sites": sites,
            "sizes": sizes,
            "passes": len(ticks),
            "steps": len({block.step for block in blocks}),
            "first_tick": min(ticks, default=0),
            "last_tick": max(ticks, default=0),
        }

    def names(self, chains: Chains, parameter_shapes: set[tuple[int, ...]]) -> dict[str, object]:
        names: dict[str, object] = {}
        if self._largest:
            names.update(shape=self._largest.shape, dtype=self._largest.dtype, library=self._largest.library)
        if self.cycle:
            names.update(holder=self.cycle.holder, path=self.cycle.path)
        elif self.holders:
            example = self._example or self.holders[0]
            holder = example.holder if example.holder in self.holders else self.holders[0]
            names.update(
                holder=chains.text(holder, keys=len(self.holders) == 1),
                variable=chains.variable(holder),
                name=last_name(holder)[0],
                identity=id(holder.value) if holder.length and len(self.holders) == 1 else 0,
                path=chains.text(example),
                anchor=chains.text(example.first or holder),
                scope=holder.root.scope,
                users=holder.root.users,
                type=type_name(holder.value),
                length=length(holder.value),
                bound=bound(holder.value),
                traceback=example.traceback,
                fed=holder.fed,
                compiled=holder.compiled,
                twins=sum(shape in parameter_shapes for shape in self._shapes),
            )
            if self.role == "parameter" and holder.root.is_in_threads and len(self.holders) >= LEAST_THREADS:
                threads = f"each thread in {holder.root.scope}"
                names.update(holder=threads, anchor=threads, scope="")
        return names

    def keeper(self, roots: Roots, stores: Stores) -> dict[str, object]:
        if self.cycle and self.cycle.is_through_a_context:
            return {"keeper": "context"}
        if not self._example or not self._largest or self.weight() < LEAST_NOTABLE:
            return {}
        kind, node = keepers.keeper_of(self._example, self._largest.shape)
        if not kind or (kind == "by-shape" and len(set(self._shapes)) < LEAST_SHAPES):
            return {}
        return {"keeper": kind, "keeper_made_at": as_recorded(keepers.made_at(kind, node, roots, stores))}

    def contents(self, datasets: tuple[type, ...]) -> dict[str, object]:
        if self.role != "array" or not self._largest:
            return {}
        owners = [node.value for node in (self._example or self.holders[0]).lineage()]
        facts: dict[str, object] = {"in_dataset": any(is_a(owner, datasets) for owner in owners)}
        for cache in (owner for owner in owners if type_name(owner) == "_lru_cache_wrapper"):
            facts["bound"] = type(cache).cache_info(cache).maxsize
        # To read a mapped file would be to load it.
        is_loaded = all(not each.block.step if each.block else each.size < LEAST_BLOCK for each in self.storages)
        if is_loaded and self.device is None and self.weight() * self.sampling >= LEAST_SAMPLED:
            facts.update(sample([(each.address, each.size) for each in self.storages], self._largest.dtype))
        return facts

    def lines(self, roots: Roots, stores: Stores, live: int) -> dict[str, object]:
        notable = self.weight() > max(live * NOTABLE_SHARE, LEAST_NOTABLE) or self.nodes > NOTABLE_NODES
        found: list[Store] = []
        if notable and self.cycle:
            codes = roots.users_code(self.cycle.classes)
            for attribute in self.cycle.attributes:
                found = found or stores.find(codes, attribute, True)
        elif notable and self.role == "parameter" and self._example and self._example.first:  # a list of models
            found = stores_into(self._example.first, roots, stores) if self._example.root.users else []
        elif notable and self.holders and self.role in ("saved", "array"):
            holder = self.holders[0]
            found = _by_key(stores_into(holder, roots, stores), holder, self._example)
            if not found and self._example:
                found = giving_the_key(self._example, roots, stores)
            gathers = len({block.tick for block in self._blocks()}) > 2 or self.nodes > NOTABLE_NODES
            if gathers or holder.length > 1 or (self._example and self._example.traceback):
                stores.confirm([store for store in found if roots.is_users(store[0].co_filename)])
        return {"stores": as_recorded(found)} if found else {}

    def uses(self, roots: Roots, scene: Scene, parameter_shapes: set[tuple[int, ...]]) -> dict[str, object]:
        """What the job's code may yet do with it."""
        if self.role not in ("array", "saved") or not self.holders or self.weight() < LEAST_NOTABLE:
            return {}
        facts: dict[str, object] = {"bounded_at": bounding(self.holders[0], roots, scene.uses)}
        first = (self._example and self._example.first) or self.holders[0]
        is_like_weights = any(shape in parameter_shapes for shape in self._shapes)
        is_from_loading = not any(block.step for block in self._blocks())
        if self.role == "array" and is_like_weights and is_from_loading and first.root.users and scene.progress.tick:
            reads = scene.uses.reading(in_scope(first, roots), *last_name(first), first.value)
            facts["read_at"] = [(code.co_filename, line, code.co_name) for code, line in reads]
            if reads:
                scene.tracing.watch(tuple(reads))
        return facts


def bounding(holder: Node, roots: Roots, uses: Uses) -> list[tuple[str, int]]:
    name, is_attribute = last_name(holder)
    owner = owner_of(holder) if is_attribute else None
    codes = in_scope(holder, roots) + (roots.library_code(type(owner.value)) if owner else [])
    return uses.bounding(codes, name, is_attribute, holder.value) if length(holder.value) else []


def _by_key(found: list[Store], holder: Node, example: Node | None) -> list[Store]:
    """In a dictionary of meters, the line that names the one with the arrays."""
    entry = next((node.value for node in (example.lineage() if example else ()) if node.parent is holder), None)
    items = dict.items(holder.value) if is_a(holder.value, dict) and holder.length <= MOST_KEYS else ()
    keys = [key for key, value in items if value is entry and type(key) is str]
    return naming(found, keys[0]) if keys else found
