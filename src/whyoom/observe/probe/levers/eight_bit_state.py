"""Keeps an optimizer's state in one byte for each number, between its updates. This changes the results.

Each block of numbers has a scale, and codes are spaced by a power law, since most numbers are far below the largest.
"""

from __future__ import annotations

from ....record.terms import LEAST_QUANTIZED
from ..internals import updates
from ..internals.pytorch import torch
from . import optimizers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .change import Change

BLOCK = 256
# The power and the highest code. A square spans twice the orders of magnitude, and needs no sign.
_SIGNED, _SQUARED = (2, 127), (4, 255)
_SQUARES = ("exp_avg_sq", "max_exp_avg_sq", "square_avg", "sum", "acc_delta", "exp_inf")


def apply(change: Change) -> None:
    optimizers.keep_state(change, _InBytes)


class _InBytes(optimizers.Keeper):
    def __init__(self, optimizer: Any) -> None:
        self._coded: dict[int, dict[str, tuple[Any, Any]]] = {}
        optimizer.register_state_dict_post_hook(self._complete)

    def keeps(self, parameter: Any) -> bool:
        return bool(parameter.numel() >= LEAST_QUANTIZED and parameter.is_floating_point())

    def fetch(self, optimizer: Any, parameter: Any) -> None:
        for key, coded in self._coded.pop(id(parameter), {}).items():
            optimizer.state[parameter][key] = torch.empty_like(parameter).copy_(_decoded(key, *coded, parameter))

    def put_away(self, optimizer: Any, parameter: Any) -> None:
        keys = [key for key, value in updates.state_of(optimizer, parameter).items() if value.shape == parameter.shape]
        self._coded[id(parameter)] = {key: _coded(key, optimizer.state[parameter].pop(key)) for key in keys}

    def _complete(self, optimizer: Any, saved: dict[str, Any]) -> None:
        """A checkpoint has whole numbers, so it also loads without the plan."""
        numbers = [number for group in saved["param_groups"] for number in group["params"]]
        for number, parameter in zip(numbers, updates.parameters_of(optimizer)):
            coded = self._coded.get(id(parameter), {})
            whole = {key: _decoded(key, *each, parameter).to("cpu", parameter.dtype) for key, each in coded.items()}
            if whole:
                saved["state"][number] = {**saved["state"].get(number, {}), **whole}


def _coded(key: str, values: Any) -> tuple[Any, Any]:
    power, highest = _SQUARED if key in _SQUARES else _SIGNED
    blocks = torch.nn.functional.pad(values.detach().float().flatten(), (0, -values.numel() % BLOCK)).view(-1, BLOCK)
    codes = blocks.abs()
    scales = codes.amax(1, keepdim=True).clamp_min_(torch.finfo(torch.float32).tiny)
    codes.div_(scales).pow_(1 / power).mul_(highest).round_()
    if key in _SQUARES:  # the update divides by it, so it must not become zero
        return codes.clamp_min_(1).to(torch.uint8), scales
    return codes.copysign_(blocks).to(torch.int8), scales


def _decoded(key: str, codes: Any, scales: Any, parameter: Any) -> Any:
    power, highest = _SQUARED if key in _SQUARES else _SIGNED
    values = codes.float().div_(highest).pow_(power).mul_(scales)
    if key not in _SQUARES:
        values.copysign_(codes)
    return values.flatten()[: parameter.numel()].view(parameter.shape)
