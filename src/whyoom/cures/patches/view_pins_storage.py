"""`kept.append(hidden[:, 0])` becomes `kept.append(hidden[:, 0].clone())`."""

import ast
from collections.abc import Callable, Iterator

from whyoom.cures.patches.edits import Edits
from whyoom.cures.patches.flow import called
from whyoom.cures.patches.source import Patch, Request, Source
from whyoom.cures.patches.stored import if_it_can, in_each_item, is_a_parameter, origin, store_at

_SLICING = {"narrow", "select", "chunk", "split", "unbind", "diagonal"}
_SPOIL = ".__mul__(0).__add__(3)"  # any array can do this, and stays as large as it was


def patches(request: Request) -> Iterator[Patch]:
    source, store = request.where.source, store_at(request)
    if store is None:
        return
    method = request.change.method
    values = [value for value in store.values if called(value) != method]
    if not values:
        return
    slices = [value for value in values if _is_a_slice(value, source)] or values
    change = f"store a `.{method}()`"
    if not any(is_a_parameter(value, source) for value in slices):
        yield _copying(source, slices, change, lambda _, then: f"{{value}}.{method}(){then}")
    yield _copying(
        source, values, f"{change} of whatever is an array", lambda value, then: if_it_can(method, value, source, then)
    )
    if len(values) == 1 and isinstance(values[0], ast.Name | ast.Call):
        yield _copying(source, values, f"{change} of each item", lambda _, then: in_each_item(method, then))


def _copying(source: Source, values: list[ast.expr], change: str, template: Callable[[ast.expr, str], str]) -> Patch:
    """`template` is given a value, and the calls that are to follow its copy."""
    copies = {value: template(value, "") for value in values}
    spoiled = [Edits(source).replace({**copies, value: template(value, _SPOIL)}).patch(change) for value in values]
    return Edits(source).replace(copies).patch(change)._replace(spoiled=tuple(each.content for each in spoiled))


def _is_a_slice(value: ast.expr, source: Source) -> bool:
    """Unlike `batch["id"]`."""
    return any(
        called(node) in _SLICING
        or (isinstance(node, ast.Subscript) and not isinstance(getattr(node.slice, "value", None), str))
        for each in origin(value, source)
        for node in ast.walk(each)
    )
