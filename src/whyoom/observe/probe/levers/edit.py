"""Changes some lines of a source file as Python reads it. The file stays as it is, and so do the lines' numbers."""

from __future__ import annotations

import ast
import os
import sys
from importlib import machinery, util

from ....record.edits import place_of
from ..internals.imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .change import Change

_changes: list[Change] = []


def apply(change: Change) -> None:
    _changes.append(change)
    if len(_changes) == 1:
        _edit_imports()
        when_imported("runpy", _edit_runpy)
    if sys.argv and _changes_to(sys.argv[0]) == [change]:
        sys.addaudithook(_edit_the_script)


def _changes_to(file: str) -> list[Change]:
    path = os.path.realpath(file)
    return [change for change in _changes if path.endswith("/" + change.settings["file"].lstrip("/"))]


def _edited(file: str) -> CodeType | None:
    changes = _changes_to(file)
    if not changes:
        return None
    with open(file, "rb") as stream:
        lines = util.decode_source(stream.read()).split("\n")
    numbers = list(range(1, len(lines) + 1))  # that each line has in the file
    for change in sorted(changes, key=lambda change: -change.settings["line"]):
        old, new = change.settings["old"], change.settings["new"]
        start = place_of(old, change.settings["line"], lines)
        if start is None:
            change.refuse(f"{change.settings['file']} no longer has the lines to be edited", is_missing=True)
        end = start + len(old)
        lines[start:end], numbers[start:end] = new, _numbers_for(new, old, numbers[start:end])
        change.applied()
    tree = ast.parse("\n".join(lines), file)
    for node in ast.walk(tree):
        _renumber(node, numbers)
    return compile(tree, file, "exec", dont_inherit=True)


def _numbers_for(new: list[str], old: list[str], own: list[int]) -> list[int]:
    """A line that was only indented keeps its number, and any other shares that of the line before it."""
    numbers, stripped, place = [], [line.strip() for line in old], 0
    for line in new:
        if line.strip() in stripped[place:]:
            place = stripped.index(line.strip(), place)
        numbers.append(own[place])
    return numbers


def _renumber(node: Any, numbers: list[int]) -> None:
    if getattr(node, "end_col_offset", None) is not None:
        node.lineno, node.end_lineno = numbers[node.lineno - 1], numbers[node.end_lineno - 1]
        if node.lineno == node.end_lineno:
            node.end_col_offset = max(node.col_offset, node.end_col_offset)


def _edit_imports() -> None:
    """Edited code never reaches the cache of compiled files."""
    loader: Any = machinery.SourceFileLoader
    get_code = loader.get_code
    loader.get_code = lambda self, name: _edited(self.path) or get_code(self, name)


def _edit_runpy(runpy: Any) -> None:
    read = runpy._get_code_from_file

    def read_edited(*arguments: Any) -> Any:
        result, code = read(*arguments), _edited(os.fsdecode(arguments[-1]))
        if code is None:
            return result
        return (code, result[1]) if isinstance(result, tuple) else code

    runpy._get_code_from_file = read_edited


def _edit_the_script(event: str, arguments: tuple[Any, ...]) -> None:
    """Python offers no other way in between its start and its reading the script."""
    if event == "cpython.run_file":
        file = os.path.abspath(arguments[0])
        code = _edited(file)
        if code is not None:
            main = vars(sys.modules["__main__"])
            main.update(__file__=file, __cached__=None, __loader__=machinery.SourceFileLoader("__main__", file))
            exec(code, main)
            raise SystemExit(0)


vars(_edit_the_script)["__cantrace__"] = True  # or no debugger or profiler would see the job
