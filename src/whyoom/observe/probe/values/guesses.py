"""What stands in for an answer that only the real floats could give."""

from __future__ import annotations

from ..placeholders import DRAWN, FINITE, GUESSED
from .shadows import INTEGERS, Shadow, torch, unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ONE_CHOICE, _SEVERAL_CHOICES = {"argmax", "argmin", "max", "min"}, {"topk", "sort", "multinomial"}
UNIQUES = {"_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"}
WHOLE_DRAWS = {"bernoulli", "bernoulli_", "binomial", "poisson", "geometric_"}  # 1 is a valid draw, and keeps the most
COUNTS = {"sum", "count_nonzero"}
_MASKS = {("index", "indices"), ("_index_put_impl_", "indices"), ("masked_select", "mask")}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}

# Special tokens lie at either end of a vocabulary, or at a round share of one that is repeated for each beam.
_OFF_THE_ENDS = 0.37


def is_a_choice(name: str, inputs: list[Shadow]) -> bool:
    """Whether the operator picks positions by floats that are not known."""
    if name not in _ONE_CHOICE and name not in _SEVERAL_CHOICES:
        return False
    return name == "multinomial" or bool(inputs[0].doubt and inputs[0].tensor.dtype not in INTEGERS)


def drawn(name: str, source: Any, indices: Any, dim: int | None) -> Any:
    """Each row's choices differ from each other, and the rows are spread evenly over all alternatives."""
    dim, is_one = -1 if dim is None else dim, name in _ONE_CHOICE or not indices.dim()
    each = 1 if is_one else indices.shape[dim]
    rows = indices.numel() // each
    alternatives = source.numel() // rows
    first = ((unpatched.arange(rows, dtype=torch.float64) + _OFF_THE_ENDS) * (alternatives / rows)).long()
    choices = (first[:, None] + unpatched.arange(each)) % alternatives
    if is_one:
        return choices.view(indices.shape)
    return choices.view(indices.movedim(dim, -1).shape).movedim(-1, dim)


def at_its_most(name: str, argument: str, shadow: Shadow, dim: int | None) -> Any:
    """The values with which a guessed input gives the largest shape, or None if its own will do."""
    tensor = shadow.tensor
    if shadow.doubt < GUESSED:
        return None
    if name == "nonzero" or (tensor.dtype is torch.bool and (name in COUNTS or (name, argument) in _MASKS)):
        return unpatched.ones((), dtype=tensor.dtype).expand(tensor.shape)
    if name not in UNIQUES:
        return None
    distinct = unpatched.arange(tensor.numel() if dim is None else tensor.shape[dim])
    if tensor.dtype is torch.bool:
        distinct %= 2
    elif tensor.dtype not in INTEGERS:
        distinct = distinct.double()  # a half has too few digits
    if dim is None:
        return distinct.view(tensor.shape)
    return distinct.expand(tensor.movedim(dim, -1).shape).movedim(-1, dim)


def doubt_of(name: str, inputs: list[Shadow], named: dict[str, Any]) -> int:
    doubt = max([shadow.doubt for shadow in inputs], default=0)
    if doubt == GUESSED and _asks_if_finite(name, named):
        return FINITE
    if name == "nonzero":
        return min(doubt, DRAWN)  # as many positions as there can be, so what is set through them is bounded
    if doubt == DRAWN and name in _COMPARISONS and len(inputs) == 2:
        # The parts of `choice == 3`, over all alternatives, add up to the whole. Those of `choice == label` do not.
        return GUESSED if inputs[0].tensor.numel() == inputs[1].tensor.numel() > 1 else DRAWN
    return doubt


def _asks_if_finite(name: str, named: dict[str, Any]) -> bool:
    """PyTorch asks with `x != x` and `abs(x) == inf`."""
    if name in ("eq", "ne"):
        other = named["other"]
        return other is named["self"] or (type(other) is float and abs(other) == float("inf"))
    return name in ("isnan", "isposinf", "isneginf")
