"""The checkpoint's variable is released after its last use, or cut down to the entries that are read later."""

import ast
import json
from collections.abc import Iterator
from typing import NamedTuple

from whyoom.cures.patches.edits import Edits
from whyoom.cures.patches.flow import (
    bindings,
    called,
    dotted,
    is_captured,
    is_dead_before,
    is_stored,
    may_train,
    mentions,
    spellings,
    walk,
)
from whyoom.cures.patches.source import Function, Loop, Patch, Request, Scope, Source


class _Release(NamedTuple):
    after: ast.stmt
    line: str
    change: str


def patches(request: Request) -> Iterator[Patch]:
    for source, scope, name in _variables(request):
        if "." not in name and is_captured(source, scope, name):
            continue
        if "." in name:
            readers = _readers(source, name)
            if len(readers) > 1 or not all(each is scope or _restores(each) for each in readers):
                continue
            scope = next(iter(readers), scope)
        if own := _release(source, scope, name):
            releases = [own, *filter(None, (_release(source, scope, each) for each in _relatives(source, scope, name)))]
            edits = Edits(source)
            for after in dict.fromkeys(release.after for release in releases):
                edits.after(after, *(release.line for release in releases if release.after is after))
            yield edits.patch(" and ".join(release.change for release in releases))


def _variables(request: Request) -> Iterator[tuple[Source, Scope, str]]:
    """The line that loads may be in a helper. The variable is then in a function that was running at the peak."""
    seen = set()
    for line in (request.where, *request.stack):
        for statement in line.source.statements_at(line.number)[:1]:
            scope = line.source.scope(statement)
            methods = [
                each
                for each in getattr(next(line.source.ancestors(scope), None), "body", ())
                if isinstance(each, Function)
            ]
            for name in spellings(request.variable):
                for each in (scope, *methods) if name.startswith("self.") else (scope, line.source.tree):
                    if (each, name) not in seen and bindings(line.source, each, name):
                        seen.add((each, name))
                        yield line.source, each, name


def _readers(source: Source, name: str) -> set[Scope]:
    attribute = name.rpartition(".")[2]
    nodes = (node for node in ast.walk(source.tree) if isinstance(node, ast.Attribute) and node.attr == attribute)
    return {source.scope(node) for node in nodes if not is_stored(node)}


def _restores(node: ast.AST) -> bool:
    return any(called(each) == "load_state_dict" for each in walk(node))


def _relatives(source: Source, scope: Scope, name: str) -> list[str]:
    """Variables that share its arrays, as `weights = state["model"]` does. They go together or not at all."""
    assignments = [
        (target.id, node.value)
        for node in walk(scope)
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name) and target.id != name
    ]
    restored = [
        argument for node in walk(scope) if called(node) == "load_state_dict" for argument in getattr(node, "args", ())
    ]
    made_from = [node for node in walk(scope) if isinstance(node, ast.Assign) and name in map(dotted, node.targets)]
    relatives = (
        other
        for other, value in assignments
        if (mentions(value, name) and other in map(dotted, restored))
        or ("load" in called(value) and any(mentions(node.value, other) for node in made_from))
    )
    return [other for other in dict.fromkeys(relatives) if not is_captured(source, scope, other)]


def _release(source: Source, scope: Scope, name: str) -> _Release | None:
    uses = mentions(scope, name)
    if not uses:
        return None
    block = _common_block(source, uses)
    using = [statement for statement in block if mentions(statement, name)]
    first, last = using[0], using[-1]
    if any(isinstance(each, Loop) for each in source.around(last)) and not is_dead_before(source, first, name):
        return None
    is_bound = _is_surely_bound(first, name) and not any(isinstance(use.ctx, ast.Del) for use in uses)
    training = next((each for each in block[block.index(first) + 1 :] if _is_training(each, name)), None)
    if training is None or last.lineno < training.lineno:
        if isinstance(last, ast.Return | ast.Delete) or source.own_line(last) not in block:
            return None
        line = f"del {name}" if is_bound and "." not in name else f"{name} = None"
        return _Release(source.own_line(last), line, f"release `{name}` after its last use")
    # What is still read during or after training cannot go before the peak, but the rest of it can.
    keys = [_key(source, use) for use in uses if use.lineno >= training.lineno]
    if None in keys or not is_bound or source.own_line(training) is not training:
        return None
    listed = json.dumps(list(dict.fromkeys(keys)))
    kept = f"{{key: {name}[key] for key in {listed} if key in {name}}}"
    may_be_none = len(bindings(source, scope, name)) > 1 or isinstance(getattr(first, "value", None), ast.IfExp)
    anchor = source.own_line([each for each in using if each.lineno < training.lineno][-1])
    value = f"{name} and {kept}" if may_be_none else kept
    return _Release(anchor, f"{name} = {value}", f"keep only {listed} of `{name}`")


def _common_block(source: Source, uses: list[ast.Name | ast.Attribute]) -> list[ast.stmt]:
    """The innermost one that has them all."""
    blocks = [[source.block(statement) for statement in source.around(use)] for use in uses]
    return next(block for block in blocks[0] if all(any(block is each for each in other) for other in blocks))


def _is_training(statement: ast.stmt, name: str) -> bool:
    return (
        not isinstance(statement, Scope)
        and may_train(statement)
        and not (_restores(statement) and mentions(statement, name) and not isinstance(statement, Loop))
    )


def _is_surely_bound(statement: ast.stmt, name: str) -> bool:
    """Whether it has a value once that statement has run."""
    if isinstance(statement, ast.With):
        return any(_is_surely_bound(each, name) for each in statement.body)
    if isinstance(statement, ast.If):
        return all(any(_is_surely_bound(each, name) for each in part) for part in (statement.body, statement.orelse))
    return isinstance(statement, ast.Assign | ast.AnnAssign) and any(map(is_stored, mentions(statement, name)))


def _key(source: Source, use: ast.expr) -> str | None:
    """`"epoch"`, for `checkpoint["epoch"]` and `checkpoint.get("epoch")`."""
    parent, grandparent, *_ = source.ancestors(use)
    key = parent.slice if isinstance(parent, ast.Subscript) and parent.value is use else None
    if isinstance(grandparent, ast.Call) and grandparent.func is parent and called(grandparent) == "get":
        key = next(iter(grandparent.args), None)
    return key.value if isinstance(key, ast.Constant) and isinstance(key.value, str) else None
