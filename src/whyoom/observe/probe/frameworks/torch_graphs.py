"""Autograd graphs: what they keep, and which of them a backward pass goes through."""

from __future__ import annotations

import time

from .. import guest
from ..looks.schedule import Budget
from ..objects import leaves

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from ..context import Context
    from ..steps.passes import Pass
    from ..steps.progress import Progress

MOST_NODES = 100_000  # in one look, about a third of a second
MOST_WAITING = 4096
MOST_MISSES = 3  # a GAN's generator is reached only by the second backward pass
MOST_PATTERNS = 256

_saved_names: dict[type, list[str]] = {}


def nodes(head: Any, seen: dict[int, object]) -> Iterator[Any]:
    """`seen` keeps each node's wrapper alive, without which its id would not last."""
    stack = [head]
    while stack and len(seen) < MOST_NODES:
        node = stack.pop()
        if node is not None and id(node) not in seen:
            seen[id(node)] = node
            yield node
            stack += [following for following, _ in node.next_functions]


class Saved:
    """Reads `_raw_saved_*`: the plain `_saved_*` would fire unpack hooks and recompute checkpoints.

    In PyTorch 2.9 the raw ones do not give their tensor. There the plain ones serve, until the job first sets hooks.
    """

    def __init__(self, torch: Any, context: Context) -> None:
        self._types, self._context = (torch.Tensor,), context
        self._may_unpack = not hasattr(torch._C._autograd.SavedTensor, "data")
        if self._may_unpack:
            guest.watch(torch.autograd.graph.saved_tensors_hooks.__enter__, self._hooked, None, True)

    def _hooked(self, arguments: object) -> None:
        if self._may_unpack:
            self._may_unpack = False
            self._context.notice(
                "With checkpointing or other saved-tensor hooks, this PyTorch does not show what a graph keeps, "
                "so a graph that is kept too long may go unnoticed. Version 2.13 does."
            )

    def tensors(self, head: Any, seen: dict[int, object]) -> list[Any]:
        found: list[Any] = []
        for node in nodes(head, seen):
            kind = type(node)
            if kind not in _saved_names:
                _saved_names[kind] = [name for name in dir(kind) if name.startswith("_raw_saved_")]
            for name in _saved_names[kind]:
                try:  # noqa: SIM105 (contextlib may not be loaded)
                    found += self._read(node, name)
                except RuntimeError:  # a backward pass has freed it
                    pass
            found += leaves(node, self._types)  # what a custom function put on its context
        return found

    def _read(self, node: Any, name: str) -> list[Any]:
        if self._may_unpack:
            name = name[len("_raw") :]
            name = name if hasattr(type(node), name) else name[1:]  # a custom function has `saved_tensors`
        saved, found = getattr(node, name, None), []
        for each in saved if type(saved) is tuple else (saved,):
            found += leaves(each if self._may_unpack else getattr(each, "data", None), self._types)
        return found


class Graphs:
    """Marks each pass that recorded a graph with whether a backward pass used it."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._waiting: list[Pass] = []
        self._passed_over: list[Pass] = []  # a rarer backward pass may yet come for them, as at an episode's end
        self._patterns: dict[int, list[bool]] = {}
        self._budget = Budget(0.1, 0.002)

    def are_waiting(self) -> bool:
        return bool(self._waiting)

    def await_backward(self, recorded: Pass) -> None:
        self._waiting.append(recorded)
        if len(self._waiting) > MOST_WAITING:
            self._judge(self._waiting.pop(0), False)

    def note_backward(self, outputs: Any, tensor_type: type) -> None:
        waiting = self._waiting
        if len(waiting) == 1 and not waiting[0].misses:
            self._judge(waiting.pop(), True)
        elif waiting:
            # Loops repeat themselves, so each pattern of passes is followed through the graph once.
            pattern = guest.site_here()
            for each in waiting:
                pattern = hash((pattern, each.site, each.training))
            used = self._patterns.get(pattern) or guest.thoroughly(lambda: self._follow(outputs, tensor_type, pattern))
            for each, is_used in zip(waiting, used):
                self._judge(each, is_used)
            self._waiting = [each for each in waiting if not each.backward and each.misses < MOST_MISSES]
            for each in waiting:
                if not each.backward and each.misses >= MOST_MISSES:
                    self._passed_over.append(each)
            del self._passed_over[:-MOST_WAITING]

    def _judge(self, recorded: Pass, used: bool) -> None:
        changed, recorded.backward = recorded.backward != used, used
        recorded.misses += not used
        recorded.waited = self._progress.step - recorded.step if used else 0
        if changed and recorded.edition and recorded is not self._progress.current:
            self._progress.log.write(recorded, "peak")

    def _follow(self, outputs: Any, tensor_type: type, pattern: int) -> list[bool]:
        """When it cannot be known, a graph counts as used: a false alarm is worse than a miss."""
        if not self._budget.allows():
            return [True] * len(self._waiting)
        began = time.monotonic()
        seen: dict[int, object] = {}
        numbers: set[int] = set()
        for output in outputs:
            head = output.grad_fn if issubclass(type(output), tensor_type) else getattr(output, "node", None)
            numbers.update([node._sequence_nr() for node in nodes(head, seen)])
        used = [
            len(seen) >= MOST_NODES or not numbers.isdisjoint(range(each.first_node, each.end_node))
            for each in self._waiting
        ]
        for each in self._passed_over:
            if not each.backward and not numbers.isdisjoint(range(each.first_node, each.end_node)):
                self._judge(each, True)
        if len(self._patterns) < MOST_PATTERNS:
            self._patterns[pattern] = used
        self._budget.charge(began)
        return used
