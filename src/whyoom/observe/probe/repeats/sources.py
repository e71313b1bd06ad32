"""The syntax trees of the user's files."""

from __future__ import annotations

import ast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.While, ast.AsyncFor, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Sources:
    """It raises OSError for code that has no file."""

    def __init__(self) -> None:
        self._trees: dict[str, ast.Module] = {}
        self._definitions: dict[tuple[str, int], Any] = {}

    def _tree(self, file: str) -> ast.Module:
        if file not in self._trees:
            with open(file, "rb") as stream:
                self._trees[file] = ast.parse(stream.read())
            for node in ast.walk(self._trees[file]):
                if isinstance(node, FUNCTIONS):
                    first = min([each.lineno for each in (node, *getattr(node, "decorator_list", ()))])
                    self._definitions.setdefault((file, first), node)
        return self._trees[file]

    def definition(self, code: CodeType) -> Any:
        self._tree(code.co_filename)
        return self._definitions.get((code.co_filename, code.co_firstlineno))

    def loops_around(self, code: CodeType, line: int) -> list[ast.AST]:
        """Within its own function, the innermost first."""
        loops: list[ast.AST] = []
        node: Any = self._tree(code.co_filename)
        while node:
            if isinstance(node, FUNCTIONS):
                loops = []
            elif isinstance(node, _LOOPS) and not any(_has(each, line) for each in getattr(node, "orelse", ())):
                loops.insert(0, node)
            node = next((child for child in ast.iter_child_nodes(node) if _has(child, line)), None)
        return loops


def _has(node: Any, line: int) -> bool:
    if not hasattr(node, "lineno"):
        return any(_has(child, line) for child in ast.iter_child_nodes(node))
    return bool(node.lineno <= line <= node.end_lineno)
