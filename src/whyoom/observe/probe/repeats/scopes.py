"""The present value of a simple expression of the job's: names, attributes, items, arithmetic, lengths and clocks.

Of the job's own code, only `__len__` is ever run.
"""

from __future__ import annotations

import ast
import builtins
import operator
import time

from .. import guest
from ..objects import FUNCTION, MODULE, ancestors, is_a, namespace_of_class

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

UNKNOWN: Any = object()
_ARITHMETIC: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_OF_NUMBERS = (int, float, min, max, abs, range, time.time, time.monotonic, time.perf_counter)


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def attribute(owner: Any, name: str) -> Any:
    """A method comes bound. What a property would give is unknown."""
    if owner is UNKNOWN:
        return UNKNOWN
    own = vars(owner) if type(owner) is MODULE else guest.attributes(owner) or {}
    for found in (own, own.get("_modules")):
        if is_a(found, dict) and name in found:  # type: ignore[operator]
            return dict.get(found, name)  # type: ignore[arg-type]
    for kind in ancestors(type(owner)):
        if name in namespace_of_class(kind):
            member = namespace_of_class(kind)[name]
            if type(member) is FUNCTION:
                return member.__get__(owner)
            return UNKNOWN if hasattr(type(member), "__get__") else member
    return dict.get(owner, name, UNKNOWN) if is_a(owner, dict) else UNKNOWN


def length_of(value: Any) -> Any:
    try:
        return len(value)
    except (TypeError, NotImplementedError, OverflowError):
        return UNKNOWN


class Scope:
    def __init__(self, own: dict[str, Any], shared: dict[str, Any]) -> None:
        self.own, self.shared = own, shared

    def value(self, node: Any) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Name):
            return next((each[node.id] for each in (self.own, self.shared, vars(builtins)) if node.id in each), UNKNOWN)
        if isinstance(node, ast.Attribute):
            return attribute(self.value(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            return self._item(node)
        if isinstance(node, (ast.Tuple, ast.List, ast.Set)):
            return [self.value(each) for each in node.elts]
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return _computed(operator.neg, [self.value(node.operand)])
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            return _computed(_ARITHMETIC[type(node.op)], [self.value(node.left), self.value(node.right)])
        if isinstance(node, ast.Call) and not node.keywords:
            return self._result(self.value(node.func), [self.value(each) for each in node.args])
        return UNKNOWN

    def assign(self, node: ast.Assign) -> None:
        """In a function that is not running, whose variables have no values of their own."""
        target = node.targets[0]
        if isinstance(target, ast.Name) and self.own.get(target.id) is UNKNOWN:
            self.own[target.id] = self.value(node.value)

    def _item(self, node: Any) -> Any:
        is_wrapped = type(node.slice).__name__ == "Index"  # as in Python 3.8
        owner, key = self.value(node.value), self.value(node.slice.value if is_wrapped else node.slice)
        return dict.get(owner, key, UNKNOWN) if is_a(owner, dict) and type(key) in (str, int) else UNKNOWN

    def _result(self, function: Any, arguments: list[Any]) -> Any:
        if function is len and len(arguments) == 1:
            return length_of(arguments[0])
        return _computed(function, arguments) if any(function is each for each in _OF_NUMBERS) else UNKNOWN


def _computed(function: Any, arguments: list[Any]) -> Any:
    try:
        return function(*arguments) if all(map(is_number, arguments)) else UNKNOWN
    except (ArithmeticError, TypeError, ValueError):
        return UNKNOWN
