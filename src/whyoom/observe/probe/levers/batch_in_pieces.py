"""Runs a model on one piece of the batch at a time, and joins the results. In training, each piece is recomputed.

The loss sees the whole batch, so it may be of any kind.
"""

from __future__ import annotations

from ..internals.models import has_hooks_inside
from ..internals.pytorch import is_compiling, part, tensors_in, torch
from ..internals.rows import Rows, batch_in, objection_to_structure
from . import modules
from .recompute import recomputed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change

trees = part("utils._pytree")


def apply(change: Change) -> None:
    checked: set[tuple[int, bool, bool]] = set()

    def around(module: Any, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        trains = torch.is_grad_enabled()
        if is_compiling() or torch.jit.is_tracing() or trains != change.settings["with_gradients"]:
            return forward(module, *args, **kwargs)
        batch = batch_in([*args, *kwargs.values()])
        if not batch or len(batch[0]) == 1:
            return forward(module, *args, **kwargs)
        mode = id(module), module.training, trains
        objection = objection_to_structure((args, kwargs))
        if has_hooks_inside(module):
            objection = "its hooks would see each piece"
        if objection and mode in checked:
            change.notice(f"Some batches went through {type(module).__name__} whole, since {objection}.")
            return forward(module, *args, **kwargs)
        _refuse_if(change, module, objection)
        results = []
        for piece in _pieces((args, kwargs), batch, change.settings["pieces"]):
            run = forward if mode in checked else _checking(change, forward)
            checked.add(mode)
            results.append(recomputed(change, module, run, *piece) if trains else run(module, *piece[0], **piece[1]))
        return _joined(results)

    modules.for_each(change, lambda module: modules.wrap(change, module, around))


def _refuse_if(change: Change, module: Any, objection: str) -> None:
    if objection and not change.overrules(objection):
        change.refuse(f"{type(module).__name__} would compute something else in pieces: {objection}")


def _checking(change: Change, forward: Callable[..., Any]) -> Callable[..., Any]:
    def checked_forward(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        with Rows(batch_in([*args, *kwargs.values()])) as rows:
            result = forward(module, *args, **kwargs)
        _refuse_if(change, module, objection_to_structure(result) or rows.objection_to_joining(tensors_in(result)))
        return result

    return checked_forward


def _pieces(arguments: Any, batch: list[Any], count: int) -> list[Any]:
    leaves, structure = trees.tree_flatten(arguments)
    chunks = {id(tensor): tensor.chunk(count) for tensor in batch}
    return [
        trees.tree_unflatten([chunks[id(leaf)][number] if id(leaf) in chunks else leaf for leaf in leaves], structure)
        for number in range(len(chunks[id(batch[0])]))
    ]


def _joined(results: list[Any]) -> Any:
    columns = zip(*[trees.tree_flatten(result)[0] for result in results])
    leaves = [torch.cat(column) if isinstance(column[0], torch.Tensor) else column[0] for column in columns]
    return trees.tree_unflatten(leaves, trees.tree_flatten(results[0])[1])
