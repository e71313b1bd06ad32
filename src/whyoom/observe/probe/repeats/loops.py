"""Whether the job is in a loop that it cannot leave within the trial's time, and has been round all that is inside."""

from __future__ import annotations

import ast
import inspect
import itertools
import sys

from ..objects import GENERATOR, ancestor_named
from .conditions import TIMES, code_of, function_of, scope_of
from .scopes import UNKNOWN, attribute, is_number, length_of
from .sources import FUNCTIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .conditions import Survey
    from .counters import Counter
    from .scopes import Scope

ENDLESS = float("inf")
_RESUMED = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR  # their callers decide the end


def is_nothing_ahead(survey: Survey) -> bool:
    """From the innermost loop outwards. A library's frame may hide a loop of any length."""
    inner: list[Any] = []  # the rounds of each loop within the current one
    for frame in survey.frames:
        if frame.scope is None or frame.code.co_flags & _RESUMED:
            inner.append(UNKNOWN)
            continue
        for node in survey.sources.loops_around(frame.code, frame.line):
            loop = Loop(survey, node, frame.scope)
            if loop.is_out_of_reach():
                return _has_been_round(survey, loop, inner) and not survey.pending
            inner.append(loop.rounds)
    return False


def _has_been_round(survey: Survey, loop: Loop, inner: list[Any]) -> bool:
    if loop.position and loop.position.is_steady and loop.position.moved >= TIMES * loop.stride:
        return True
    if UNKNOWN in inner:  # each call of a library's `generate` is a cycle of passes
        return survey.step is None and survey.period > 1
    count = 1
    for rounds in inner:
        count *= rounds
        survey.await_rounds(count)
    return True


class Loop:
    def __init__(self, survey: Survey, node: Any, scope: Scope) -> None:
        self._survey, self._scope = survey, scope
        survey.visit(node, scope)
        self.position: Counter | None = None
        self.stride, self._done = 1, 0.0
        self.rounds = self._rounds_of(node) if _has_only_counted_exits(survey, node, scope) else UNKNOWN
        if isinstance(node, ast.For):
            self._locate(node)

    def is_out_of_reach(self) -> bool:
        """A round has one pass at least."""
        if self.rounds is UNKNOWN:
            return False
        if self.position and not self.position.has_fallen:
            left = self.rounds - self._done - 1
            if max(left, self.position.passes_for(left * self.stride)) > self._survey.reach:
                return True
        return bool(self.rounds > self._survey.tick + self._survey.reach)

    def _rounds_of(self, node: Any) -> Any:
        if isinstance(node, ast.While):
            return ENDLESS if _is_always(node.test) or node.test in self._survey.counted else UNKNOWN
        return _length(self._survey, node.iter, self._scope) if isinstance(node, ast.For) else UNKNOWN

    def _locate(self, node: ast.For) -> None:
        """By its variable, if that is from a range or counts the items."""
        source, target = _without_a_bar(node.iter, self._scope), node.target
        items = _items(source, self._scope)
        function = self._scope.value(source.func) if isinstance(source, ast.Call) else None
        if function is enumerate and isinstance(target, ast.Tuple):
            target = target.elts[0]
        elif type(items) is not range and function is not itertools.count:
            return
        value = self._scope.value(target)
        if type(value) is int:
            start, self.stride = (items.start, abs(items.step)) if type(items) is range else (0, 1)
            self.position, self._done = self._survey.counter(node, value), abs(value - start) / self.stride


def _is_always(test: ast.AST) -> bool:
    return isinstance(test, ast.Constant) and bool(test.value)


def _without_a_bar(node: Any, scope: Scope) -> Any:
    while isinstance(node, ast.Call) and node.args and _is_a_bar(scope.value(node.func)):
        node = node.args[0]
    return node


def _is_a_bar(callee: Any) -> bool:
    tqdm = getattr(sys.modules.get("tqdm.std"), "tqdm", None)
    return tqdm is not None and isinstance(callee, type) and issubclass(callee, tqdm)


def _items(node: Any, scope: Scope) -> Any:
    if isinstance(node, ast.Call):
        function, _ = function_of(scope.value(node.func))
        if getattr(function, "__name__", "") == "trange" and function.__module__.startswith("tqdm."):
            bounds = [scope.value(each) for each in node.args]
            return range(*bounds) if all(type(each) is int for each in bounds) else UNKNOWN
    items = scope.value(node)
    return attribute(items, "iterable") if ancestor_named(items, ("tqdm",)) else items


def _length(survey: Survey, node: Any, scope: Scope) -> Any:
    node = _without_a_bar(node, scope)
    items = _items(node, scope)
    if items is not UNKNOWN:
        return _length_of_object(survey, items)
    if not isinstance(node, ast.Call):
        return UNKNOWN
    function = scope.value(node.func)
    if function is itertools.count or function is itertools.cycle:
        return ENDLESS
    if function is enumerate or function is iter or function is zip:
        lengths = [_length(survey, each, scope) for each in (node.args if function is zip else node.args[:1])]
        return min(lengths) if lengths and all(map(is_number, lengths)) else UNKNOWN
    return _length_of_generator(survey, function)


def _length_of_object(survey: Survey, items: Any) -> Any:
    if type(items) in (itertools.count, itertools.cycle):
        return ENDLESS
    if type(items) is GENERATOR:
        return _length_of_generator(survey, items)
    if (count := length_of(items)) is not UNKNOWN:
        return count
    dataset = attribute(items, "dataset")
    return _length_of_generator(survey, attribute(items if dataset is UNKNOWN else dataset, "__iter__"))


def _length_of_generator(survey: Survey, callee: Any) -> Any:
    """It is known only of one that ends in a `while True` with no way out."""
    function, owner = function_of(callee)
    if function is None:
        return UNKNOWN
    code = code_of(function)
    if not code.co_flags & inspect.CO_GENERATOR or not isinstance(survey.sources.definition(code), ast.FunctionDef):
        return UNKNOWN
    last, scope = survey.sources.definition(code).body[-1], scope_of(function, owner, None, None)
    is_endless = isinstance(last, ast.While) and _is_always(last.test)
    return ENDLESS if is_endless and _has_only_counted_exits(survey, last, scope) else UNKNOWN


def _has_only_counted_exits(survey: Survey, node: ast.AST, scope: Scope, is_nested: bool = False) -> bool:
    """Whether each `break` and `return` is under a test that the survey follows, or under an option that is off."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return) or (isinstance(child, ast.Break) and not is_nested):
            return False
        if isinstance(child, FUNCTIONS):
            continue
        if isinstance(child, ast.If) and _is_foreseen(survey, child.test, scope):
            child = ast.Module(child.orelse, [])
        if not _has_only_counted_exits(survey, child, scope, is_nested or isinstance(child, (ast.For, ast.While))):
            return False
    return True


def _is_foreseen(survey: Survey, test: ast.AST, scope: Scope) -> bool:
    if isinstance(test, ast.BoolOp):
        parts = [_is_foreseen(survey, each, scope) for each in test.values]
        return any(parts) if isinstance(test.op, ast.And) else all(parts)
    if isinstance(test, ast.Attribute):
        return any(scope.value(test) is off for off in (None, False))
    return test in survey.counted
