"""Changes a module once it has been imported, before its importer takes any name from it."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any


class AfterImport:
    """A finder for `sys.meta_path`. The module keeps the loader that the other finders give it."""

    def __init__(self, changes: dict[str, Callable[[Any], None]]) -> None:
        self._changes = changes
        self._asking: set[tuple[int, str]] = set()  # another such finder asks all the others in turn

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        question = sys.modules["_thread"].get_ident(), name
        if name not in self._changes or question in self._asking:
            return None
        self._asking.add(question)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._asking.remove(question)
        if spec and spec.loader:
            self._follow(spec.loader, name)
        return spec

    def _follow(self, loader: Any, name: str) -> None:
        execute = loader.exec_module

        def execute_and_change(module: Any) -> None:
            execute(module)
            if module.__name__ == name:  # a loader may serve many modules
                self._changes[name](module)

        loader.exec_module = execute_and_change
