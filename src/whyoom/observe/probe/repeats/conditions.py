"""What the job does only now and then, as under `if step % 1000 == 0`, and whether that can still come in time.

It follows the calls into the user's own functions, and takes each comparison and remainder at its present value.
"""

from __future__ import annotations

import ast

from ....libraries.paths import is_users
from ..objects import FUNCTION, GENERATOR, METHOD, is_a
from .scopes import UNKNOWN, Scope, attribute, is_number
from .sources import FUNCTIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .counters import Counter, Counters
    from .sources import Sources
    from .stack import Frame

TIMES = 2  # that something is to have come round, so that whatever it leaves behind shows
MOST_ITEMS = 16  # of a list of callbacks or of milestones
MOST_WRAPPERS = 8
MOST_TO_SETTLE = 256
_PLAIN = (ast.Name, ast.Attribute, ast.Constant, ast.BinOp, ast.operator, ast.expr_context)


class Survey:
    """One check. It is `pending` if something is still to come in time, or might be."""

    def __init__(self, sources: Sources, counters: Counters, frames: list[Frame], libraries: tuple[str, ...]) -> None:
        self.sources, self.frames, self._counters, self._libraries = sources, frames, counters, libraries
        self.pending = False
        self.counted: set[ast.AST] = set()  # the comparisons whose sides steadily draw together or apart
        self._entered: set[object] = set()

    def locate(self, tick: int, step: int | None, period: int, reach: float) -> None:
        """`step` is None in a job that does not train. `reach` is how many more passes there is time for."""
        self.tick, self.step, self.period, self.reach = tick, step, period, reach
        self._settling = min(TIMES * period, MOST_TO_SETTLE)  # passes, in which a counter moves or a branch has run

    def counter(self, key: object, value: float) -> Counter:
        counter = self._counters.note(key, value, self.tick)
        self.pending |= counter.age < self._settling
        return counter

    def await_rounds(self, count: float) -> None:
        """For something that comes after so many rounds of the innermost loop."""
        if self.step is None:
            has_come = self.tick // self.period >= TIMES * count or self.period >= count
        else:
            has_come = self.step >= TIMES * count
        self.pending |= not has_come and count <= self.tick + self.reach

    def visit(self, node: Any, scope: Scope, caller: object = None, is_tested: bool = False) -> None:
        """`caller` tells apart the uses of one function."""
        if isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.Assert)):
            return
        if isinstance(node, ast.Compare):
            self._compare(node, scope, caller)
        elif isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Mod, ast.FloorDiv)):
            self._divide(node, scope, caller, is_tested and isinstance(node.op, ast.Mod))
        elif isinstance(node, ast.Call):
            self.enter(scope.value(node.func), node, scope)
        elif isinstance(node, ast.For):
            self._go_through(node, scope, caller)
        elif isinstance(node, ast.Assign):
            scope.assign(node)
        for child in ast.iter_child_nodes(node):
            is_a_test = isinstance(node, ast.Compare) or child is getattr(node, "test", None)
            self.visit(child, scope, caller, is_tested or is_a_test)

    def _go_through(self, node: ast.For, scope: Scope, caller: object) -> None:
        """What gives the items, and each item if they are few."""
        for part in ast.walk(node.iter):
            items = scope.value(part)
            for source in (items, attribute(items, "dataset")):
                for name in ("__iter__", "__next__", "__getitem__"):
                    self.enter(attribute(source, name))
            if type(items) is GENERATOR:
                self.enter(items)
        items = scope.value(node.iter)
        if type(items) in (list, tuple) and len(items) <= MOST_ITEMS and isinstance(node.target, ast.Name):
            for item in items:
                for call in ast.walk(node):
                    if isinstance(call, ast.Call):
                        own = Scope({**scope.own, node.target.id: item}, scope.shared)
                        self.enter(own.value(call.func), call, own)

    def enter(self, callee: Any, call: ast.Call | None = None, scope: Scope | None = None) -> None:
        function, owner = function_of(callee)
        code = code_of(function)
        if code is None or not is_users(code.co_filename, self._libraries):
            return
        use = (code.co_filename, code.co_firstlineno, call, id(owner))
        definition = self.sources.definition(code)
        if use in self._entered or definition is None:
            return
        self._entered.add(use)
        running = next((frame.scope for frame in self.frames if frame.code is code), None)
        inner = running or scope_of(function, owner, call, scope)
        for statement in definition.body if isinstance(definition.body, list) else [definition.body]:
            self.visit(statement, inner, use)

    def _compare(self, node: ast.Compare, scope: Scope, caller: object) -> None:
        if any(isinstance(part, ast.Mod) for part in ast.walk(node)):
            return
        for left, sign, right in zip([node.left, *node.comparators], node.ops, node.comparators):
            first, second = scope.value(left), scope.value(right)
            is_a_list = isinstance(sign, (ast.In, ast.NotIn)) and type(second) in (list, tuple, set, frozenset)
            for index, other in enumerate(list(second)[:MOST_ITEMS] if is_a_list else [second]):
                key = (right, index, caller)
                if is_number(first) and is_number(other):
                    self._approach(node, self.counter(key, first - other))
                elif is_number(first) and other is UNKNOWN:
                    self._against_the_unknown(self.counter(key, first), right)
                elif is_number(other) and first is UNKNOWN:
                    self._against_the_unknown(self.counter(key, other), left)

    def _approach(self, node: ast.Compare, gap: Counter) -> None:
        if gap.is_steady:
            self.counted.add(node)
            is_closing = gap.value <= 0 if gap.has_risen else gap.value >= 0
            passes = gap.passes_for(abs(gap.value) - (type(gap.value) is int))
            self.pending |= passes <= (self.reach if is_closing else self._settling)

    def _against_the_unknown(self, known: Counter, unknown: ast.AST) -> None:
        if known.is_steady:
            self.pending = True
        elif type(known.value) is int and _is_plain(unknown):  # which may then count the steps
            self.await_rounds(known.value)

    def _divide(self, node: ast.BinOp, scope: Scope, caller: object, is_tested: bool) -> None:
        value, divisor = scope.value(node.left), scope.value(node.right)
        if is_number(value):
            counter = self.counter((node, caller), value)
            if counter.is_steady and is_number(divisor):
                is_in_reach = counter.passes_for(divisor) <= self.tick + self.reach
                self.pending |= is_in_reach and counter.moved < TIMES * divisor
            else:
                self.pending |= counter.is_steady and divisor is UNKNOWN
        elif value is UNKNOWN and is_tested and _is_plain(node.left):
            if is_number(divisor):
                self.await_rounds(divisor)
            else:
                self.pending |= divisor is UNKNOWN


def _is_plain(node: ast.AST) -> bool:
    """Shapes, lengths and losses are read with an index or a call."""
    return all(isinstance(part, _PLAIN) for part in ast.walk(node))


def function_of(callee: Any) -> tuple[Any, Any]:
    """The function that a call of it would run, without its decorators, and the object that it is bound to."""
    if not is_a(callee, (FUNCTION, METHOD, GENERATOR)):
        forward = attribute(callee, "forward")
        callee = forward if type(forward) is METHOD else attribute(callee, "__call__")
    function, owner = (callee.__func__, callee.__self__) if type(callee) is METHOD else (callee, UNKNOWN)
    for _ in range(MOST_WRAPPERS):
        if type(function) is FUNCTION:
            function = vars(function).get("__wrapped__", function)
    return function if type(function) in (FUNCTION, GENERATOR) else None, owner


def code_of(function: Any) -> Any:
    return getattr(function, "__code__", None) or getattr(function, "gi_code", None)


def scope_of(function: Any, owner: Any, call: ast.Call | None, scope: Scope | None) -> Scope:
    """Its variables as they would be in that call."""
    if type(function) is not FUNCTION:
        shared = function.gi_frame.f_globals if function.gi_frame else {}
        return Scope(dict.fromkeys(function.gi_code.co_varnames, UNKNOWN), shared)
    code = function.__code__
    own = dict.fromkeys((*code.co_varnames, *code.co_cellvars, *code.co_freevars), UNKNOWN)
    parameters = code.co_varnames[: code.co_argcount]
    own.update(zip(reversed(parameters), reversed(function.__defaults__ or ())), **(function.__kwdefaults__ or {}))
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:  # noqa: SIM105 (contextlib may not be loaded)
            own[name] = cell.cell_contents
        except ValueError:
            pass
    given = [] if owner is UNKNOWN else [owner]
    if call and scope:
        given += [scope.value(each) for each in call.args]
        own.update({each.arg: scope.value(each.value) for each in call.keywords if each.arg})
    own.update(zip(parameters, given))
    return Scope(own, function.__globals__)
