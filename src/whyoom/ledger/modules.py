"""A device's blocks by the module that they belong to: weights by address, the rest by where they were born."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.moment import Part
from whyoom.record.events import Block, Model

MOST_OF_THE_MODEL = 0.4  # a module with more is shown by its parts, unless they are all alike


@dataclass(eq=False)
class Module:
    name: str
    type: str
    parent: "Module | None" = None
    children: "list[Module]" = field(default_factory=list)
    blocks: list[tuple[Block, str]] = field(default_factory=list)  # with their owners; its children's too

    @property
    def ledger(self) -> dict[str, int]:
        owners: Counter[str] = Counter()
        for block, owner in self.blocks:
            owners[owner] += block.size
        return dict(owners.most_common())

    @property
    def size(self) -> int:
        return sum(block.size for block, _ in self.blocks)

    def descendants(self) -> "Iterator[Module]":
        queue = list(self.children)
        for module in queue:
            queue += module.children
            yield module


def models_of(part: Part) -> list[Module]:
    process = part.process
    if not isinstance(process, GpuProcess):
        return []
    by_id, by_address = _tree_of(process.models)
    for optimizer in process.optimizers:
        for weight, state in optimizer.state:
            by_address.update(dict.fromkeys(state, by_address[weight]) if weight in by_address else {})
    for block in part.layout.blocks:
        owner = part.owner_of[block.serial]
        found = by_address.get(block.address) if owner in ("parameters", "optimizer") else by_id.get(block.module)
        while found and owner != "workspace":
            found.blocks.append((block, owner))
            found = found.parent
    return [module for module in by_id.values() if module.parent is None]


def names_of(models: list[Model]) -> dict[int, str]:
    """By the modules' ids."""
    by_id, _ = _tree_of(models)
    return {number: module.name for number, module in by_id.items()}


def _tree_of(models: list[Model]) -> tuple[dict[int, Module], dict[int, Module]]:
    """The modules by their ids, and by their weights' addresses."""
    by_id: dict[int, Module] = {}
    by_address: dict[int, Module] = {}
    # A part of a model may have been called by itself, and belongs under the whole.
    for model in sorted(models, key=lambda model: -len(model.modules)):
        for entry in model.modules:
            if entry.id not in by_id:
                parent = by_id.get(entry.parent)
                module = by_id[entry.id] = Module(_joined(parent, entry.name), entry.type, parent)
                by_address.update(dict.fromkeys(entry.weights, module))
                if parent:
                    parent.children.append(module)
    return by_id, by_address


def largest_parts(models: list[Module]) -> list[Module]:
    """Modules that do not overlap, at the depth where the differences show."""
    most, parts, queue = sum(model.size for model in models) * MOST_OF_THE_MODEL, [], list(models)
    for module in queue:
        alike = len(module.children) > 1 and len({child.type for child in module.children}) == 1 and module.parent
        in_children = sum(child.size for child in module.children)
        if module.size > most and in_children > module.size / 2 and not alike:
            queue += module.children
        elif module.size:
            parts.append(module)
    return sorted(parts, key=lambda module: -module.size)


def _joined(parent: Module | None, name: str) -> str:
    if parent is None:
        return name
    return f"{parent.name}[{name}]" if name.isdecimal() else f"{parent.name}.{name}"
