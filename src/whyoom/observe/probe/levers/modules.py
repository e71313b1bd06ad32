"""Finds the modules that a plan names, and puts levers around their `forward`."""

from __future__ import annotations

import functools
import gc
import types
import weakref

from ..internals import models
from ..internals.pytorch import torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change

    # Gets the module, its own `forward` as a function, and that one's arguments.
    Around = Callable[[Any, Callable[..., Any], Any, Any], Any]

_wanted: list[tuple[Change, Callable[[Any], None]]] = []
_seen: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_searches = 0


def for_each(change: Change, attach: Callable[[Any], None], before_it_moves: bool = False) -> None:
    """Before their first call, or else before the model is moved to its device."""
    paths = change.settings["paths"]
    change.due = "call"
    change.target = f"model of the class {change.settings['model']}" + (f" with {paths[-1]}" if paths[-1] else "")
    _wanted.append((change, attach))
    if before_it_moves:
        _watch_moves()


def watch(after_a_search: Callable[[], None]) -> None:
    def around(module: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if id(module) not in _seen and models.has_weights(module):
            _search(module)
            after_a_search()
        return call(module, *args, **kwargs)

    models.intercept_calls(around)


def wrap(change: Change, module: Any, around: Around) -> None:
    """As a bound method, which a copy of the module rebinds, and a pickle of it replaces by the plain one."""
    own = vars(module).get("forward")
    inner: Any = type(module).forward
    if isinstance(own, types.MethodType) and own.__self__ is module:
        inner = own.__func__
    elif own is not None:
        inner = functools.wraps(inner)(lambda self, *args, **kwargs: own(*args, **kwargs))
    earlier = getattr(inner, "whyoom_changes", ())
    if change.number in earlier:
        return

    @functools.wraps(inner)
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return around(self, inner, args, kwargs)

    forward.__name__ = "forward"
    vars(forward)["whyoom_changes"] = (*earlier, change.number)
    vars(module)["forward"] = types.MethodType(forward, module)


def _search(called: Any) -> None:
    global _searches
    _searches += 1
    if not _wanted or _searches > models.MOST_SEARCHES:
        found = list(called.modules())
    else:
        if _searches > 1:
            gc.collect()  # a wrapped module refers to itself, so a model that was dropped waits for this
        found = models.live_modules(called)
    if _wanted and any(isinstance(each, torch.nn.DataParallel) and len(each.device_ids) > 1 for each in found):
        _wanted[0][0].refuse("DataParallel makes copies of the modules; use DistributedDataParallel")
    _attach_within(found)
    _seen.update({id(module): module for module in found})


def _attach_within(found: list[Any]) -> None:
    outermost = models.models_among(found)
    for change, attach in _wanted:
        name, paths = change.settings["model"], change.settings["paths"]
        # A class of PyTorch's, such as Sequential, is also that of many parts.
        for model in outermost if hasattr(torch.nn, name) else found:
            if name in [kind.__name__ for kind in type(model).__mro__]:
                parts = dict(models.paths_in(model))
                for path in filter(parts.__contains__, paths):  # two models of one class may differ in depth
                    attach(parts[path])
                if all(path in parts for path in paths):
                    change.applied()


def _watch_moves() -> None:
    move = torch.nn.Module._apply
    moving: list[object] = []

    @functools.wraps(move)
    def attach_and_move(module: Any, *args: Any, **kwargs: Any) -> Any:
        if not moving:
            _attach_within(list(module.modules()))
        moving.append(module)
        try:
            return move(module, *args, **kwargs)
        finally:
            moving.pop()

    torch.nn.Module._apply = attach_and_move
