"""Values on a virtual card: ids, masks and counters stay true, because their operators also run on the CPU.

Each of PyTorch's CUDA kernels is wrapped where it stands in the dispatcher, and still runs, so the card sees the
allocations that it always would. A dispatch mode would be simpler, but PyTorch takes other paths under one, with
other allocations, and a mode holds for one thread only.
"""

from __future__ import annotations

import warnings

from .. import guest
from ..placeholders.steering import Steering
from . import sparse
from .call import Call
from .inputs import Inputs
from .operators import Operator, is_followed, served_by
from .shadows import card, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ..context import Context
    from ..steps.progress import Progress

_COPY = "aten::copy_"  # it has one kernel for all devices


class Values:
    def __init__(self, context: Context, progress: Progress) -> None:
        self._steering = Steering(context, progress)
        self._libraries: list[object] = []  # a library's kernels go when it does
        card.whyoom_card_follow()
        self._follow("aten")
        self._wrap(sparse.KEY, {sparse.NAME: self._coalesce})
        context.when_imported("torchvision", lambda: self._follow("torchvision"))

    def _follow(self, namespace: str) -> None:
        names = {_COPY, *torch._C._dispatch_get_registrations_for_dispatch_key("CUDA")}
        followed = [name for name in names if name.startswith(namespace + "::") and is_followed(name)]
        self._wrap(torch._C.DispatchKey.CUDA, {name: _Entry(name, self._steering) for name in followed})

    def _coalesce(self, arguments: tuple[object, ...], keywords: object) -> tuple[object, object]:
        return arguments, sparse.Coalescing(arguments[1], self._steering).finish

    def _wrap(self, key: object, entries: dict[str, Callable[[Any, Any], tuple[object, object]]]) -> None:
        """The operators are all of one namespace."""
        kernels = [torch._C._dispatch_get_computed_kernel_for_dispatch_key(served_by(name), key) for name in entries]
        library = torch._C._dispatch_library("IMPL", next(iter(entries), "aten").partition("::")[0], "")
        self._libraries.append(library)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that a kernel is being replaced
            for (name, entry), kernel in zip(entries.items(), kernels):
                library.impl(name, key, guest.around(kernel.call_boxed, entry), True)


class _Entry:
    """Most operators are never called, so each is studied only once it is."""

    __slots__ = ("_name", "_operator", "_steering")

    def __init__(self, name: str, steering: Steering) -> None:
        self._name, self._steering = name, steering
        self._operator: Operator | None = None

    def __call__(self, arguments: tuple[object, ...], keywords: dict[str, object] | None) -> tuple[object, object]:
        if self._operator is None:
            self._operator = Operator(self._name)
        arguments = (arguments[0], *self._operator.with_tensors_for_numbers(arguments[1:]))
        inputs = Inputs(self._operator, arguments[1:], keywords or {})
        return arguments, Call(self._operator, inputs, self._steering).finish
