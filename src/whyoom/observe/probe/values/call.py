"""One call of a CUDA kernel, and what it would have written."""

from __future__ import annotations

import threading

from ..kernels import watchers
from ..placeholders import DRAWN, GUESSED
from . import guesses, shadows
from .inputs import Inputs, tensors_in
from .operators import Operator, unobserved
from .shadows import (
    INDICES,
    INTEGERS,
    MOST_INTEGERS,
    PLACEHOLDER,
    Shadow,
    card,
    forget,
    most_of,
    store,
    torch,
    unpatched,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..placeholders.steering import Steering

# Placeholders of up to this many elements go through arithmetic, so that probabilities still add up to one.
MOST_GUESSED_FLOATS = 4096

# The CPU lacks the operator for this type, or a guess is not a valid input for it.
_CANNOT_COMPUTE = (RuntimeError, IndexError, TypeError, ValueError)

_BY_CUDNN = "cudnn_attention"
_COUNTING = {"nonzero", *guesses.UNIQUES}  # they read a count back from the card, and make room for as many
_SHAPING = {*_COUNTING, "bincount", "repeat_interleave", "nms"}


class _Thread(threading.local):
    running: str | None = None  # a kernel calls others for parts of its work


_thread = _Thread()


class Call:
    def __init__(self, operator: Operator, inputs: Inputs, steering: Steering) -> None:
        self._operator, self._name, self._inputs, self._steering = operator, operator.name, inputs, steering
        self._outer, self._is_inner = _thread.running, _thread.running is not None
        self._computed: Any = None
        if operator.is_computed and (inputs.written or self._name in _SHAPING):
            with torch._C.DisableTorchFunction(), unobserved():
                self._prepare()
        if _BY_CUDNN in self._name:
            card.whyoom_card_attend(True)
        _thread.running = self._name

    def _prepare(self) -> None:
        inputs = self._inputs
        if inputs.written and all(tensor.numel() <= most_of(tensor) for tensor in inputs.written):
            for shadow in inputs.shadows():  # the kernel's inner calls may change what it reads
                if shadow.known:
                    shadow.values()
        if self._name in _SHAPING:
            source = inputs.shadow(inputs.first)
            if source.doubt and source.extent:
                self._steering.note_shape(source.doubt, self._name not in _COUNTING and self._may_be_lost(source))
            if self._name in _COUNTING:
                card.whyoom_card_plant(True, self._count(source))

    def _count(self, source: Shadow) -> int:
        tensor, dim = source.tensor, self._inputs.named.get("dim")
        if self._name == "nonzero":
            if source.doubt == GUESSED or not source.extent:
                return int(tensor.numel())
            if source.alike:
                return int(tensor.numel()) if source.one() else 0
            return int(source.values().count_nonzero())
        if tensor.numel() <= MOST_INTEGERS:
            try:
                self._computed = self._inputs.compute(False, True)
                return int(self._computed[0].shape[dim or 0])
            except _CANNOT_COMPUTE:
                pass
        return int(tensor.numel() if dim is None else tensor.shape[dim])

    def finish(self, result: Any, error: BaseException | None) -> Any:
        _thread.running = self._outer
        if self._name in _COUNTING:
            card.whyoom_card_plant(False, 0)
        if _BY_CUDNN in self._name:
            card.whyoom_card_attend(False)
        if error is not None:
            if not self._is_inner:
                self._steering.note_error(self._name, error)
            return None
        with torch._C.DisableTorchFunction(), unobserved():
            for watcher in watchers:
                watcher(self._name, self._inputs.named, self._inputs.written or tensors_in([result]), self._outer)
            if self._name == "_local_scalar_dense":
                return self._read_scalar(result)
            if self._name == "equal":
                return self._compare(*self._inputs.named.values())
            if self._name == "copy_" and not result.is_cuda:
                return self._read_back(result, self._inputs.named["src"])
            try:
                is_stored = self._operator.is_computed and self._follow(result)
            except _CANNOT_COMPUTE:
                is_stored = False
            if not is_stored:
                for tensor in tensors_in([self._inputs.written, result]):
                    forget(tensor)
        return result

    def _note_read(self, doubt: int, kind: type | None, is_lost: bool = False) -> None:
        if doubt and not self._is_inner:
            self._steering.note_read(doubt, kind, is_lost)

    def _may_be_lost(self, shadow: Shadow) -> bool:
        """Whether it may come from indices that were too many to follow. It is then zero, and no upper bound."""
        return self._steering.has_lost_indices and shadow.doubt == GUESSED and shadow.tensor.dtype in INDICES

    def _read_scalar(self, result: object) -> object:
        shadow = self._inputs.shadow(self._inputs.first)
        self._note_read(shadow.doubt, type(result), self._may_be_lost(shadow))
        guess = PLACEHOLDER if not shadow.known and type(result) is float else result
        return guess if self._is_inner else self._steering.unless_awaited(shadow.doubt, guess)

    def _compare(self, first: Any, second: Any) -> bool:
        if first.shape != second.shape or not first.numel():
            return bool(first.shape == second.shape)
        one, other = self._inputs.shadow(first), self._inputs.shadow(second)
        self._note_read(max(one.doubt, other.doubt), bool)
        return bool(one.one().equal(other.one()) if one.alike and other.alike else one.values().equal(other.values()))

    def _read_back(self, destination: Any, source: Any) -> Any:
        """The card has copied what it knows, and zeros for the rest."""
        if 0 < source.numel() <= most_of(source):
            shadow = self._inputs.shadow(source)
            if not shadow.known:
                destination.copy_(shadows.placeholder(source))
            self._note_read(shadow.doubt, None, self._may_be_lost(shadow))
        elif source.dtype in INDICES and source.numel() and self._may_be_lost(self._inputs.shadow(source)):
            self._note_read(GUESSED, None, True)
        return destination

    def _follow(self, result: Any) -> bool:
        """Stores what the kernel would have written, or returns False if that stays unknown."""
        name, outputs = self._name, self._inputs.written or tensors_in([result])
        has_integers = any(tensor.dtype in INTEGERS for tensor in outputs)
        if not has_integers and any(tensor.numel() > most_of(tensor) for tensor in outputs):
            return False
        if self._outer in _SHAPING and name in ("fill_", "zero_"):
            return False  # the outer kernel is about to write here, and to read it back
        if name in guesses.WHOLE_DRAWS:
            store(outputs[0], unpatched.ones(()), GUESSED)
            return True
        inputs = self._inputs.shadows()
        doubt = guesses.doubt_of(name, inputs, self._inputs.named)
        if _loses_indices(inputs, outputs, self._operator.keeps_equals):
            self._steering.has_lost_indices = True
        if has_integers and guesses.is_a_choice(name, inputs):
            return self._draw(outputs)
        if name == "nms" and doubt:
            store(result, unpatched.arange(len(result)), DRAWN)
            return True
        largest = max([tensor.numel() for tensor in outputs + [shadow.tensor for shadow in inputs]])
        in_backward = torch._C._current_graph_task_id() >= 0
        if not has_integers and doubt == GUESSED and (in_backward or largest > MOST_GUESSED_FLOATS):
            return False
        is_alike = self._operator.keeps_equals and all(shadow.alike and shadow.extent for shadow in inputs)
        if not is_alike and largest > MOST_INTEGERS:
            return name in guesses.COUNTS and self._count_a_large_mask(inputs[0], outputs[0])
        computed = self._computed or self._inputs.compute(is_alike, not (self._is_inner and name in guesses.COUNTS))
        if isinstance(result, tuple) and not self._inputs.written:  # CUDA leaves out what was not asked for
            computed = [values for values, tensor in zip(computed, result) if tensor is not None]
        for tensor, values in zip(outputs, tensors_in([computed])):
            if name in _SHAPING and tensor.shape != values.shape:
                tensor.resize_(values.shape)
            if not is_alike and tensor.shape != values.shape:
                forget(tensor)
            elif doubt == GUESSED and values.is_floating_point():
                store(tensor, values.nan_to_num(PLACEHOLDER, PLACEHOLDER, PLACEHOLDER), doubt)
            else:
                store(tensor, values, doubt)
        return True

    def _count_a_large_mask(self, mask: Shadow, counts: Any) -> bool:
        if not mask.alike or mask.tensor.dtype is not torch.bool or not counts.numel():
            return False
        each = mask.tensor.numel() // counts.numel() if mask.doubt == GUESSED or mask.one() else 0
        store(counts, unpatched.tensor(each), mask.doubt)
        return True

    def _draw(self, outputs: list[Any]) -> bool:
        *values, indices = outputs
        if not 0 < indices.numel() <= MOST_INTEGERS:
            return False
        store(indices, guesses.drawn(self._name, self._inputs.first, indices, self._inputs.named.get("dim")), DRAWN)
        for tensor in values:
            forget(tensor)
        return True


def _loses_indices(inputs: list[Shadow], outputs: list[Any], keeps_equals: bool) -> bool:
    """Whether true ones come out as placeholders, by their number alone."""
    if not any(tensor.dtype in INDICES and tensor.numel() > MOST_INTEGERS for tensor in outputs):
        return False
    if any(not shadow.tensor.is_cuda and not shadow.known for shadow in inputs):
        return True
    are_true = all(shadow.doubt < GUESSED for shadow in inputs)
    return are_true and not (keeps_equals and all(shadow.alike for shadow in inputs))
