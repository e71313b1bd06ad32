"""Follows a batch's rows through one real call, to see whether any row's result depends on another.

It reads no values, so it works on a virtual card, and computes nothing twice. What is known belongs to a storage
and not to a tensor. Views then need no rules: their strides tell along which dimension the rows lie.
"""

from __future__ import annotations

import functools
import weakref

from ....record.terms import DRAWS
from . import row_rules
from .pytorch import is_plain, part, tensors_in, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What a storage can be, besides a number: the distance from one row to the next, in elements.
NUMBERING = "numbering"  # 0, 1, 2 and so on, one for each row
COUNT = "count"  # of the labels in the whole step
SUM, MEAN, SHARE = "sum", "mean", "share"  # over the rows; a share is a sum that was divided by the count

_TOTALS = (SUM, MEAN, SHARE)
_LOSSES = ("nll_loss", "mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy")
_BY_REDUCTION = {1: MEAN, 2: SUM}
_ALSO_VIEWS = ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes", "squeeze", "unsqueeze", "transpose", "t")
_SHAPE_ONLY = ("new_", "empty_like", "zeros_like", "ones_like", "full_like", "fill", "zero")


class Mixed:
    def __init__(self, reason: str) -> None:
        self.reason = reason


class Rows(part("utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, batch: list[Any], count: Any = None) -> None:
        """The tensors of `batch` have their rows in the first dimension."""
        super().__init__()
        self._rows = len(batch[0])
        self._known: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.objection = ""  # that holds whatever the results are
        self._draws = ""  # the objection if there is no other
        for tensor in batch:
            self._mark(tensor, tensor.stride(0) or None)
        if isinstance(count, torch.Tensor):
            self._mark(count, COUNT)

    def objection_to_joining(self, results: list[Any]) -> str:
        """Why the results of pieces, one after another, would not be those of the whole batch."""
        for result in results:
            known = self._state(result)
            if isinstance(known, Mixed):
                return self.objection or known.reason
            in_order = result.dim() and len(result) == self._rows and (self._rows == 1 or known == result.stride(0))
            if not in_order:
                return self.objection or "it returns something that is not one result for each row, such as a loss"
        return self.objection or self._draws

    def objection_to_adding(self, loss: Any, kind: str) -> str:
        """Why the losses of pieces would not add up to that of the whole batch, as a `kind` does."""
        known = self._state(loss)
        if self.objection or known == kind or self._rows == 1:
            return self.objection or self._draws
        return known.reason if isinstance(known, Mixed) else "its loss does not weigh each row as the whole batch does"

    def __torch_dispatch__(self, operator: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        if torch.is_inference_mode_enabled() and _is_composite(operator):  # otherwise autograd has taken it apart
            with self:
                return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **(kwargs or {}))
        result = operator(*args, **(kwargs or {}))
        if isinstance(operator, torch._ops.OpOverload):
            named = dict(zip([argument.name for argument in operator._schema.arguments], args), **(kwargs or {}))
            self._note_side_effects(operator, named)
            self._follow(operator, named, tensors_in(result))
        else:
            self.objection = "it calls compiled code, through which the rows cannot be followed"
        return result

    def _note_side_effects(self, operator: Any, named: dict[str, Any]) -> None:
        name = row_rules.name_of(operator)
        if "batch_norm" in name and named.get("training"):
            self.objection = "batch norm uses the whole batch"
        elif torch.Tag.nondeterministic_seeded in operator.tags:
            may_be_idle = "attention" in name or "rnn" in name
            if not may_be_idle or named.get("dropout_p") or (named.get("dropout") and named.get("train")):
                self._draws = DRAWS

    def _follow(self, operator: Any, named: dict[str, Any], results: list[Any]) -> None:
        name = row_rules.name_of(operator)
        if not results or self._rows == 1 or operator.is_view or name in _ALSO_VIEWS or name.startswith(_SHAPE_ONLY):
            return
        if name == "arange":
            if results[0].numel() == self._rows and not named.get("start"):
                self._mark(results[0], NUMBERING)
            return
        operands = [(role, tensor, self._state(tensor)) for role in named for tensor in tensors_in(named[role])]
        operands = [operand for operand in operands if operand[2] is not None]
        if operands:
            state = self._result(operator, named, operands, results[0])
            for result in results:
                self._mark_result(result, state, name)

    def _result(self, operator: Any, named: dict[str, Any], operands: list[tuple[str, Any, Any]], result: Any) -> Any:
        """One of the states, or else the dimension that has the rows, and how many of its indices each takes."""
        name, states = row_rules.name_of(operator), [state for _, _, state in operands]
        for state in states:
            if isinstance(state, Mixed):
                return state
        if name in ("_to_copy", "clone") and isinstance(states[0], str):
            return states[0]
        if name == "add" and states == [NUMBERING] and named.get("other") == 0:
            return NUMBERING
        if any(state in _TOTALS for state in states):
            return _of_totals(name, named, operands)
        if name == "index":
            operands = self._with_rows_picked(named, operands)
        places = set()
        for role, tensor, state in operands:
            if state == NUMBERING:
                return Mixed("it uses each row's place in the batch")
            if state != COUNT:
                dimension, width = self._place(tensor, state)
                if dimension is None:
                    return Mixed(f"`{name}` takes only some of the rows")
                places.add((row_rules.destination(operator, named, role, tensor, dimension, result), width))
        if len(places) == 1 and next(iter(places))[0] is not None:
            return places.pop()
        if not places:
            return None
        is_reduced = all(dimension is None for dimension, _ in places)
        return (self._total(name, named) if is_reduced else None) or Mixed(f"`{name}` mixes the rows")

    def _with_rows_picked(self, named: dict[str, Any], operands: list[tuple[str, Any, Any]]) -> Any:
        """In `x[arange(len(x)), i]` each row picks from itself, so the numbering stands for the rows."""
        source, state = named["self"], self._state(named["self"])
        dimension, width = self._place(source, state) if type(state) is int else (None, 0)
        index = named["indices"][dimension] if dimension is not None and dimension < len(named["indices"]) else None
        if index is None or width != 1 or self._state(index) != NUMBERING:
            return operands
        return [(role, tensor, 1 if tensor is index else state) for role, tensor, state in operands if role != "self"]

    def _total(self, name: str, named: dict[str, Any]) -> Any:
        if name in (SUM, MEAN):
            return name
        total = _BY_REDUCTION.get(named.get("reduction", 1)) if name.startswith(_LOSSES) else None
        is_over_labels = total == MEAN and name.startswith("nll_loss")
        if is_over_labels and (named["target"].numel() != self._rows or named.get("weight") is not None):
            return Mixed("its loss is a mean over labels, of which the rows may have unequal shares")
        return total

    def _place(self, tensor: Any, distance: int) -> tuple[int | None, int]:
        for dimension, (size, stride) in enumerate(zip(tensor.shape, tensor.stride())):
            if stride and distance % stride == 0 and size * stride % (distance * self._rows) == 0:
                return dimension, distance // stride
        return None, 0

    def _state(self, tensor: Any) -> Any:
        if not is_plain(tensor):
            return Mixed("it uses a kind of tensor through which the rows cannot be followed")
        return self._known.get(tensor.untyped_storage())

    def _mark_result(self, result: Any, state: Any, name: str) -> None:
        if isinstance(state, tuple):
            dimension, width = state
            fits = is_plain(result) and dimension < result.dim() and result.shape[dimension] % (width * self._rows) == 0
            state = result.stride(dimension) * width if fits else Mixed(f"`{name}` mixes the rows")
        self._mark(result, state)

    def _mark(self, tensor: Any, state: Any) -> None:
        if state is not None and is_plain(tensor) and not isinstance(self._state(tensor), Mixed):
            self._known[tensor.untyped_storage()] = state


def _is_composite(operator: Any) -> bool:
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    if not isinstance(operator, torch._ops.OpOverload) or operator.namespace != "aten":
        return False
    return bool(has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU") and not has_kernel("CUDA"))


def _of_totals(name: str, named: dict[str, Any], operands: list[tuple[str, Any, Any]]) -> Any:
    """A total stays one under scaling, and under adding others of its kind."""
    roles, states = [role for role, _, _ in operands], [state for _, _, state in operands]
    if name == "div" and states == [SUM, COUNT]:
        return SHARE
    if len(states) == 1 and (name in ("mul", "neg", "sum", "mean") or (name == "div" and roles == ["self"])):
        return states[0]
    if name in ("add", "sub", "stack") and len(set(states)) == 1:
        has_a_constant = name != "stack" and len(states) == 1 and not _is_zero(named.get("other"))
        if states[0] == MEAN or not has_a_constant:
            return states[0]
    return Mixed(f"`{name}` uses a total over the batch")


def _is_zero(value: object) -> bool:
    return isinstance(value, (int, float)) and value == 0


def batch_in(arguments: object) -> list[Any]:
    """The tensors that have as many rows as the largest."""
    tensors = [tensor for tensor in tensors_in(arguments) if is_plain(tensor) and tensor.dim()]
    rows = len(max(tensors, key=lambda tensor: tensor.numel())) if tensors else 0
    return [tensor for tensor in tensors if len(tensor) == rows > 0]


def objection_to_structure(value: object) -> str:
    """Arguments are taken apart, and results joined, only within the containers that PyTorch knows."""
    for leaf in part("utils._pytree").tree_flatten(value)[0]:
        if not isinstance(leaf, (torch.Tensor, int, float, str, type(None))):
            return f"it takes or returns a {type(leaf).__name__}, which cannot be split"
    return ""
