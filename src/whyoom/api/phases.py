"""`whyoom.phase`. It stays in the user's code for good, so it imports nothing."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])

LONGEST_NAME = 200
_open: list[str] = []


class phase:
    """Names a part of the job, as a `with` block or as a decorator. Unless something records, it does nothing.

    The report gives the phase of each peak and of the failure. Nested names are joined, as in `epoch/validate`.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = str(name)

    def __enter__(self) -> None:
        _open.append(self._name)
        announce()

    def __exit__(self, *error: object) -> None:
        # Threads and tasks may leave in another order than they entered.
        if _open and _open[-1] == self._name:
            _open.pop()
        elif self._name in _open:
            _open.remove(self._name)
        announce()

    def __call__(self, function: _Function) -> _Function:
        import functools
        import inspect

        def call(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        def generate(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return (yield from function(*arguments, **keywords))

        async def wait(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return await function(*arguments, **keywords)

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return functools.wraps(function)(wait if inspect.iscoroutinefunction(function) else wrapper)  # type: ignore[return-value]


def announce() -> None:
    """Tells the probe, which under `whyoom run` is another copy, and may be of another version."""
    listeners = sys.modules.get("_whyoom.probe.phases")  # the same name in every version
    if listeners and listeners.current:
        listeners.current("/".join(_open)[:LONGEST_NAME])
