"""An operator's arguments with shadows in place of its tensors, and the operator run on those."""

from __future__ import annotations

from . import guesses
from .shadows import Shadow, torch, unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    from .operators import Operator

_generator = torch.Generator().manual_seed(0)  # the job's own must go on as if the card had drawn


class Inputs:
    def __init__(self, operator: Operator, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.named = dict(zip(operator.names, arguments), **keywords)
        self.first = arguments[0] if arguments else None
        self.written = tensors_in([self.named.get(name) for name in operator.written])
        self._operator, self._positional = operator, operator.names[: len(arguments)]
        self._shadows: dict[int, Shadow] = {}

    def shadow(self, tensor: Any) -> Shadow:
        if id(tensor) not in self._shadows:
            self._shadows[id(tensor)] = Shadow(tensor)
        return self._shadows[id(tensor)]

    def shadows(self) -> list[Shadow]:
        """Of the tensors that the operator reads."""
        read = [value for name, value in self.named.items() if name not in self._operator.overwritten]
        return [self.shadow(tensor) for tensor in tensors_in(read)]

    def compute(self, is_alike: bool, at_their_most: bool) -> Any:
        """The operator's result on the CPU. Where all inputs have equal elements, one of each is enough."""
        operator = self._operator
        named = {name: self._on_the_host(name, value, is_alike, at_their_most) for name, value in self.named.items()}
        if operator.is_random:
            named["generator"] = _generator
        written = [named[name] for name in operator.written]
        result = operator.call(*[named.pop(name) for name in self._positional], **named)
        return written or result

    def _on_the_host(self, name: str, value: Any, is_alike: bool, at_their_most: bool) -> Any:
        if isinstance(value, (list, tuple)):
            return [self._on_the_host(name, each, is_alike, at_their_most) for each in value]
        if isinstance(value, torch.Tensor):
            return self._values(name, value, is_alike, at_their_most)
        return torch.device("cpu") if isinstance(value, torch.device) else value

    def _values(self, name: str, tensor: Any, is_alike: bool, at_their_most: bool) -> Any:
        operator = self._operator
        if name in operator.overwritten:
            shape = (0,) if name not in self._positional else (1,) * tensor.dim() if is_alike else tensor.shape
            return unpatched.empty(shape, dtype=tensor.dtype)
        shadow = self.shadow(tensor)
        values = guesses.at_its_most(operator.name, name, shadow, self.named.get("dim")) if at_their_most else None
        if values is None:
            values = shadow.one() if is_alike else shadow.values()
        if operator.name == "histc":
            return values.double()  # only CUDA counts integers
        # Strides that the card's tensor lacks could draw a warning.
        return values.clone(memory_format=torch.contiguous_format) if name in operator.written else values.contiguous()


def tensors_in(values: Sequence[Any]) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found
