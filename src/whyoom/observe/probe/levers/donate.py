"""Donates some arguments of a function that the job gives to `jax.jit`."""

from __future__ import annotations

import inspect

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .change import Change


def apply(change: Change, jax: Any) -> None:
    make_jit, names = jax._src.pjit.make_jit, tuple(change.settings["arguments"])

    def donating(function: Any, *more: Any, **options: Any) -> Any:
        parameters = _parameters(function) if jax._src.util.fun_name(function) == change.settings["function"] else []
        if set(names) <= set(parameters):
            own = _as_tuple(options["donate_argnames"]) + tuple(
                [parameters[each] for each in _as_tuple(options["donate_argnums"])]
            )
            options.update(donate_argnums=None, donate_argnames=tuple(dict.fromkeys(own + names)))
            change.applied()
        return make_jit(function, *more, **options)

    jax._src.pjit.make_jit = donating


def _parameters(function: Any) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return []


def _as_tuple(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return (given,) if isinstance(given, (int, str)) else tuple(given)
