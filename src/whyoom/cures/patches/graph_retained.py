"""`total += loss` becomes `total += loss.detach()`.

Not `.item()`: a tensor stays a tensor, so the code that reads it goes on working, sums round as they did, and nothing
waits for the GPU.
"""

import ast
from collections.abc import Iterator

from whyoom.cures.patches.edits import Edits
from whyoom.cures.patches.flow import bindings, called, dotted, is_trained_on
from whyoom.cures.patches.source import Patch, Request, Scope, Source
from whyoom.cures.patches.stored import (
    if_it_can,
    in_each_item,
    is_a_parameter,
    may_be_an_array,
    operands,
    origin,
    store_at,
)


def patches(request: Request) -> Iterator[Patch]:
    source, store = request.where.source, store_at(request)
    values = [value for value in store.values if called(value) != "detach"] if store else []
    if not store or not values or _is_needed(source, source.scope(values[0]), store.into):
        return
    is_a_dict = any(isinstance(each, ast.Dict) or called(each) == "dict" for each in origin(values[0], source))
    if not is_a_dict:
        if not any(is_a_parameter(value, source) for value in values):
            yield Edits(source).replace(dict.fromkeys(values, "{value}.detach()")).patch("store a `.detach()`")
        parts = [part for value in values for part in operands(value) if may_be_an_array(part, source)]
        guarded = {part: if_it_can("detach", part, source) for part in parts}
        yield Edits(source).replace(guarded).patch("store a `.detach()` of whatever is a tensor")
    if len(values) == 1 and not isinstance(values[0], ast.BinOp) and not _is_summed(request):
        yield Edits(source).replace({values[0]: in_each_item("detach")}).patch("store a `.detach()` of each item")


def _is_needed(source: Source, scope: Scope, name: str) -> bool:
    """An attribute or a global may be trained on in any function, and under any name for its owner."""
    is_local = scope is not source.tree and "." not in name and bool(bindings(source, scope, name))
    scopes = [scope] if is_local else [node for node in ast.walk(source.tree) if isinstance(node, Scope)]
    attributes = (node for node in ast.walk(source.tree) if isinstance(node, ast.Attribute) and "." in name)
    names = {name, *(dotted(node) or name for node in attributes if name.endswith(f".{node.attr}"))}
    return any(is_trained_on(each, spelling) for each in scopes for spelling in names)


def _is_summed(request: Request) -> bool:
    return any(isinstance(each, ast.AugAssign) for each in request.where.source.statements_at(request.where.number))
