"""Just before evaluation, what is left of the last training step is released, if nothing reads it afterwards.

With `out = None` and not `del out`, which would fail after a loop that ran no step, or at a second evaluation.
"""

import ast
from collections.abc import Iterator

from whyoom.cures.patches.edits import Edits
from whyoom.cures.patches.flow import (
    bindings,
    called,
    differentiates,
    dotted,
    is_captured,
    is_dead_before,
    is_stored,
    may_train,
    reads_first,
    spellings,
    walk,
)
from whyoom.cures.patches.source import Function, Loop, Patch, Request, Source


def patches(request: Request) -> Iterator[Patch]:
    of_gradients, holders = request.change.lever == "clear-gradients", request.change.targets
    for line in reversed(request.stack):
        source = line.source
        for found in source.statements_at(line.number)[:1]:
            start = _start_of_evaluation(source, source.own_line(found), request)
            names = {holder: name for holder in holders for name in spellings(holder) if _can_go(source, start, name)}
            clearing = _clearing(source, start) if request.change.with_gradients else None
            if clearing if of_gradients else holders and holders[0] in names:
                releasing = " = ".join([*names.values(), "None"]) if names else None
                lines = [line for line in (releasing, clearing) if line]
                yield Edits(source).before(start, *lines).patch(f"`{'; '.join(lines)}` before evaluating")
                return
    if of_gradients:
        yield from _after_training(request)


def _start_of_evaluation(source: Source, statement: ast.stmt, request: Request) -> ast.stmt:
    """Out of evaluation's own loops and `with` blocks, but not out of anything that trains."""
    made_at = request.where.number if request.where.source is source and request.where.number != statement.lineno else 0
    for outer in list(source.around(statement)):
        if may_train(outer) or outer.lineno <= made_at <= (outer.end_lineno or 0):
            break
        if isinstance(outer, Loop | ast.With):
            statement = outer
    return statement


def _can_go(source: Source, start: ast.stmt, name: str) -> bool:
    scope = source.scope(start)
    if "." not in name:
        is_own = bindings(source, scope, name) and not is_captured(source, scope, name)
        return bool(is_own) and is_dead_before(source, start, name)
    owner, _, attribute = name.rpartition(".")
    arguments = [each.arg for each in scope.args.args] if isinstance(scope, Function) else []
    if owner.partition(".")[0] not in arguments and not bindings(source, scope, owner.partition(".")[0]):
        return False
    uses = [node for node in ast.walk(source.tree) if isinstance(node, ast.Attribute) and node.attr == attribute]
    writers = {source.scope(node) for node in uses if is_stored(node)}
    if owner == "self" and not any(
        source.scope(each) is source.scope(scope) for each in writers if each is not source.tree
    ):
        return False  # it belongs to some other object
    # Any other reader must be part of the step: it assigns the attribute first, or is called by a function that does.
    fresh = {each for each in writers if isinstance(each, Function) and not reads_first(each.body, f"self.{attribute}")}
    helpers = {called(node) for each in fresh if each is not scope for node in walk(each)}
    readers = {source.scope(node) for node in uses if not is_stored(node)} - fresh - {scope}
    is_stale = any(getattr(each, "name", None) not in helpers for each in readers)
    return bool(writers) and not is_stale and is_dead_before(source, start, name)


def _clearing(source: Source, start: ast.stmt) -> str | None:
    """The job's own call that clears gradients, if it can be made from here."""
    scope = source.scope(start)
    for statement, optimizer in _clears(source):
        inner = source.scope(statement)
        is_a_sibling = optimizer.startswith("self.") and source.tree not in (inner, scope)
        is_passed = "." not in optimizer and any(
            each.lineno < start.lineno for each in bindings(source, scope, optimizer)
        )
        if inner is scope or is_passed or (is_a_sibling and source.scope(inner) is source.scope(scope)):
            return f"{optimizer}.zero_grad(set_to_none=True)"
    return None


def _clears(source: Source) -> Iterator[tuple[ast.stmt, str]]:
    """Calls that clear the gradients for every backward pass. Between others, gradients accumulate and are needed."""
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and called(node.value) == "zero_grad":
            optimizer = dotted(getattr(node.value.func, "value", node))
            if optimizer and any(differentiates(each) and not isinstance(each, ast.If) for each in source.block(node)):
                yield node, optimizer


def _after_training(request: Request) -> Iterator[Patch]:
    """Where evaluation cannot reach the optimizer, the training loop clears up after itself."""
    for source in dict.fromkeys(line.source for line in (request.where, *request.stack)):
        for statement, optimizer in _clears(source):
            if loop := next((each for each in source.around(statement) if isinstance(each, Loop)), None):
                line = f"{optimizer}.zero_grad(set_to_none=True)"
                yield Edits(source).after(loop, line).patch(f"`{line}` after the training loop")
                return
