"""What the rules need to know about variables: who reads them, when they are dead, and whether they are trained on.

A variable is known by its dotted name, such as `out` or `self.logits`.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from whyoom.cures.patches.source import Function, Loop, Scope, Source

_DIFFERENTIATING = {"backward", "manual_backward", "grad", "scale_loss"}
_TRAINING_CALL = re.compile(
    r"(?:^|_)(?:fit|update|optimi[sz]e|train(?=_)|(?<=_)train)(?:_one)?(?:_(?:epoch|step|loop|model|batch|net)s?)?$"
    r"|^(?:step|zero_grad|training_step)$"
)
_NESTED = (Function, ast.Lambda, ast.ClassDef, ast.GeneratorExp)  # whose code may run later
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def dotted(node: ast.AST) -> str | None:
    if isinstance(node, ast.Attribute):
        owner = dotted(node.value)
        return f"{owner}.{node.attr}" if owner else None
    return node.id if isinstance(node, ast.Name) else None


def called(node: ast.AST) -> str:
    """The last name of what a call calls; empty for anything else."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def spellings(variable: str) -> list[str]:
    """How code may name it: `trainer.state` is `self.state` in a method, or else a part of `trainer`."""
    owner, _, attribute = variable.rpartition(".")
    return [variable, f"self.{attribute}"] if owner not in ("", "self") else [variable]


def walk(node: ast.AST) -> Iterator[ast.AST]:
    """A node and what is in it, but not the insides of nested functions and classes."""
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Scope):
            yield from walk(child)


def mentions(node: ast.AST, name: str) -> list[ast.Name | ast.Attribute]:
    """Leaves out those of a nested function or a comprehension that has its own variable of that name."""
    found = [node] if isinstance(node, ast.Name | ast.Attribute) and dotted(node) == name else []
    for child in ast.iter_child_nodes(node):
        if not _has_its_own(child, name.partition(".")[0]):
            found += mentions(child, name)
        elif isinstance(child, _COMPREHENSIONS):
            found += mentions(child.generators[0].iter, name)
    return found


def _has_its_own(node: ast.AST, name: str) -> bool:
    if isinstance(node, _COMPREHENSIONS):
        return any(dotted(part) == name for each in node.generators for part in ast.walk(each.target))
    if not isinstance(node, Function | ast.Lambda):
        return False
    inside = list(walk(node))
    if any(isinstance(each, ast.Global | ast.Nonlocal) and name in each.names for each in inside):
        return False
    return any(
        each.arg == name
        if isinstance(each, ast.arg)
        else isinstance(each, ast.Name) and each.id == name and is_stored(each)
        for each in inside
    )


def is_stored(node: ast.Name | ast.Attribute) -> bool:
    return isinstance(node.ctx, ast.Store)


def bindings(source: Source, scope: Scope, name: str) -> list[ast.stmt]:
    """The scope's own statements that assign to a name, in order."""
    stores = (each for each in mentions(scope, name) if is_stored(each) and source.scope(each) is scope)
    return sorted({next(source.around(each)) for each in stores}, key=lambda statement: statement.lineno)


def is_captured(source: Source, scope: Scope, name: str) -> bool:
    """Whether other code can read it at a time that cannot be told from here."""
    if any(isinstance(each, ast.Global | ast.Nonlocal) and name in each.names for each in ast.walk(scope)):
        return True
    for mention in mentions(scope, name):
        inner = next(each for each in source.ancestors(mention) if each is scope or isinstance(each, _NESTED))
        if inner is not scope:
            return True
    return False


def is_dead_before(source: Source, statement: ast.stmt, name: str) -> bool:
    """Whether no path from just before the statement reads the name without assigning to it first."""
    block = source.block(statement)
    following = block[block.index(statement) :]
    for parent in source.around(statement):
        if (reads := reads_first(following, name)) is not None:
            return not reads
        if isinstance(parent, ast.Try) and any(
            mentions(part, name) for part in (*parent.handlers, *parent.orelse, *parent.finalbody)
        ):
            return False
        if isinstance(parent, Loop) and _first_in_loop(parent, name):
            return False
        block = source.block(parent)
        following = block[block.index(parent) + 1 :]
    return not reads_first(following, name)


def reads_first(statements: Iterable[ast.stmt], name: str) -> bool | None:
    """True if they may read its present value, False if they surely replace it first, None if neither."""
    may_skip = False
    for statement in statements:
        reads = _first_in(statement, name)
        if reads or (reads is False and not may_skip):
            return reads
        if reads is False:  # a path that stays has replaced it, and one that jumps is judged where it lands
            return None
        may_skip |= any(isinstance(each, ast.Break | ast.Continue) for each in walk(statement)) and not isinstance(
            statement, Loop
        )
    return None


def _first_in(statement: ast.stmt, name: str) -> bool | None:
    found = [] if isinstance(statement, Scope) else mentions(statement, name)
    if not found:
        return None
    if isinstance(statement, Loop):
        in_header = isinstance(statement, ast.For) and mentions(statement.iter, name)
        return bool(in_header) or _first_in_loop(statement, name) or None
    if isinstance(statement, ast.If):
        branches = {reads_first(statement.body, name), reads_first(statement.orelse, name)}
        return bool(mentions(statement.test, name)) or True in branches or (None if None in branches else False)
    if isinstance(statement, ast.With):
        return any(mentions(item, name) for item in statement.items) or reads_first(statement.body, name)
    if isinstance(statement, ast.Try):
        parts = (
            statement.body,
            *(handler.body for handler in statement.handlers),
            statement.orelse,
            statement.finalbody,
        )
        return any(reads_first(part, name) for part in parts) or None
    return not isinstance(statement, ast.Assign | ast.AnnAssign) or not all(map(is_stored, found))


def _first_in_loop(loop: Loop, name: str) -> bool:
    """Whether a further round may read it."""
    if reads_first(loop.orelse, name) or (isinstance(loop, ast.While) and mentions(loop.test, name)):
        return True
    is_target = not isinstance(loop, ast.While) and mentions(loop.target, name)
    return not is_target and bool(reads_first(loop.body, name))


def differentiates(node: ast.AST) -> bool:
    return any(called(each) in _DIFFERENTIATING for each in ast.walk(node))


def _is_over_epochs(loop: Loop) -> bool:
    return "epoch" in ast.unparse(loop.test if isinstance(loop, ast.While) else loop.target).lower()


def may_train(node: ast.AST) -> bool:
    """Whether it runs a backward pass, or calls something that by its name does. `model.train()` does not."""
    if any(isinstance(each, Loop) and _is_over_epochs(each) for each in walk(node)):
        return True
    return differentiates(node) or any(
        _TRAINING_CALL.search(called(each)) or (called(each) == "train" and not _is_a_mode(each))
        for each in walk(node)
        if isinstance(each, ast.Call) and not _is_bookkeeping(each)
    )


def _is_a_mode(call: ast.Call) -> bool:
    owner = dotted(call.func.value) if isinstance(call.func, ast.Attribute) else None
    return bool(owner and owner != "self" and "trainer" not in owner.lower())


def _is_bookkeeping(call: ast.Call) -> bool:
    """As `meter.update(...)` and `progress.update()` are."""
    return isinstance(call.func, ast.Attribute) and call.func.attr == "update" and dotted(call.func.value) != "self"


def is_trained_on(scope: Scope, name: str) -> bool:
    """Whether its value may reach a backward pass in this scope, in which case its graph is needed."""
    reached, nodes = {name}, list(walk(scope))

    def carries(node: ast.AST) -> bool:
        if called(node) in ("item", "detach", "tolist", "len", "float", "int"):
            return False
        return dotted(node) in reached or any(map(carries, ast.iter_child_nodes(node)))

    while True:
        assigned = {
            dotted(target) or ""
            for node in nodes
            if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign) and node.value and carries(node.value)
            for target in ast.walk(node)
            if isinstance(target, ast.Name | ast.Attribute) and is_stored(target)
        }
        if assigned <= reached:
            break
        reached |= assigned
    returns_the_loss = getattr(scope, "name", "") in ("training_step", "compute_loss", "forward")
    return any(
        carries(node)
        for node in nodes
        if called(node) in _DIFFERENTIATING or (returns_the_loss and isinstance(node, ast.Return))
    )
