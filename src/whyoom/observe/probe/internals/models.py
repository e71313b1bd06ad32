"""Finds the job's models, and names their modules alike in every run: by the model's class, and a path in it."""

from __future__ import annotations

import functools
import gc

from .pytorch import is_compiling, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

MOST_SEARCHES = 64  # each takes up to a second, and a job may make a new module in every step

# These come and go with the launcher and the settings, so no name includes them.
_WRAPPERS = {
    "DistributedDataParallel": "module",
    "DataParallel": "module",
    "DeepSpeedEngine": "module",
    "OptimizedModule": "_orig_mod",
    "FullyShardedDataParallel": "_fsdp_wrapped_module",
    "CheckpointWrapper": "_checkpoint_wrapped_module",
}
_LIBRARIES_WITH_HOOKS = ("torch", "transformers", "diffusers", "accelerate", "peft")


def unwrapped(module: Any) -> Any:
    for kind in type(module).__mro__:
        if kind.__name__ in _WRAPPERS:
            return unwrapped(module._modules[_WRAPPERS[kind.__name__]])
    return module


def alive(kind: type) -> list[Any]:
    return [each for each in gc.get_objects() if issubclass(type(each), kind)]


def live_modules(called: Any) -> list[Any]:
    """The collector does not list what the job has frozen, so the tree of the one that is known is added."""
    found = {id(each): each for each in (*called.modules(), *alive(torch.nn.Module))}
    return [module for module in found.values() if "_modules" in vars(module)]


def models_among(modules: list[Any]) -> list[Any]:
    """Those that are part of no other."""
    children = {id(child) for module in modules for child in module._modules.values()}
    models = [unwrapped(module) for module in modules if id(module) not in children]
    return list({id(model): model for model in models}.values())


def paths_in(module: Any, path: str = "", seen: set[int] | None = None) -> Iterator[tuple[str, Any]]:
    seen = set() if seen is None else seen
    seen.add(id(module))
    yield path, module
    for name, child in module._modules.items():
        if child is not None and id(unwrapped(child)) not in seen:
            yield from paths_in(unwrapped(child), f"{path}.{name}" if path else name, seen)


def has_weights(module: Any) -> bool:
    return next(module.parameters(), None) is not None


def has_hooks(module: Any) -> bool:
    """Of the job's own, around this module's forward. Those of the libraries are made to be run again."""
    everywhere = torch.nn.modules.module
    tables = (module._forward_hooks, module._forward_pre_hooks)
    tables_for_all = (everywhere._global_forward_hooks, everywhere._global_forward_pre_hooks)
    for table in (*tables, *tables_for_all):
        for hook in table.values():
            owner = getattr(getattr(hook, "func", hook), "__module__", None) or ""
            if owner.partition(".")[0] not in _LIBRARIES_WITH_HOOKS:
                return True
    return False


def has_hooks_inside(module: Any) -> bool:
    return any(has_hooks(inner) for inner in module.modules() if inner is not module)


def intercept_calls(around: Callable[[Any, Callable[..., Any], Any, Any], Any]) -> None:
    """Every call of a module becomes `around(module, call, args, kwargs)`, except within compiled code."""
    call = torch.nn.Module._call_impl

    @functools.wraps(call)
    def intercepted(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return call(module, *args, **kwargs)
        return around(module, call, args, kwargs)

    torch.nn.Module._call_impl = intercepted
