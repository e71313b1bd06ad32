"""What a statement puts into a holder, for the rules that put something lighter there."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from whyoom.cures.patches.flow import called, dotted, mentions, spellings, walk
from whyoom.cures.patches.source import Function, Request, Source
from whyoom.record.terms import FILLING

_NO_ARRAY = {"item", "tolist", "len", "int", "float", "str", "bool", "round", "time", "size", "numel", "format"}
_MAY_BE_AN_ARRAY = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp)


class Store(NamedTuple):
    into: str  # the variable
    values: list[ast.expr]  # the parts of what is stored that may be arrays


def store_at(request: Request) -> Store | None:
    source = request.where.source
    for statement in source.statements_at(request.where.number):
        for target, value in _stores(statement, request.variable):
            while isinstance(target, ast.Subscript | ast.Call):  # as in `history.setdefault(key, [])[-1]`
                target = (
                    target.value
                    if isinstance(target, ast.Subscript)
                    else getattr(target.func, "value", ast.Constant(0))
                )
            values = [part for each in value for part in _parts(each, source)]
            if values:
                return Store(dotted(target) or "", values)
    return None


def _stores(statement: ast.stmt, variable: str) -> Iterator[tuple[ast.expr, list[ast.expr]]]:
    if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
        if isinstance(call.func, ast.Attribute) and call.func.attr in FILLING:
            arguments = call.args[1:] if call.func.attr in ("insert", "setdefault") else call.args
            yield call.func.value, [*arguments, *(keyword.value for keyword in call.keywords)]
    elif isinstance(statement, ast.AugAssign):
        yield statement.target, [statement.value]
    elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
            pairs = [(target, statement.value)]
            if isinstance(target, ast.Tuple) and isinstance(statement.value, ast.Tuple):
                pairs = list(zip(target.elts, statement.value.elts, strict=False))
            for one, value in pairs:
                is_the_holder = (dotted(one) or "?").rpartition(".")[2] in variable.split(".")
                if isinstance(one, ast.Subscript) or is_the_holder or dotted(one) in spellings(variable):
                    yield one, [_news(value, one)]


def _news(value: ast.expr, target: ast.expr) -> ast.expr:
    """Of `total = total + loss`, only `loss`."""
    if isinstance(value, ast.BinOp):
        old = ast.unparse(target)
        new = [side for side in (value.left, value.right) if old not in (ast.unparse(each) for each in ast.walk(side))]
        if len(new) == 1 and not isinstance(new[0], ast.Constant):
            return new[0]
    return value


def _parts(value: ast.expr, source: Source) -> Iterator[ast.expr]:
    inner: list[ast.expr] | None = None
    if isinstance(value, ast.Tuple | ast.List):
        inner = value.elts
    elif isinstance(value, ast.Dict):
        inner = [each for key, each in zip(value.keys, value.values, strict=True) if key]
    elif isinstance(value, ast.IfExp):
        inner = [value.body, value.orelse]
    elif isinstance(value, ast.ListComp | ast.GeneratorExp | ast.DictComp):
        inner = [value.value if isinstance(value, ast.DictComp) else value.elt]
    elif isinstance(value, ast.Call) and (called(value) == "dict" or called(value)[:1].isupper()):  # a record
        inner = [*value.args, *(keyword.value for keyword in value.keywords if keyword.arg)]
    if inner is not None:
        for each in inner:
            yield from _parts(each, source)
    elif may_be_an_array(value, source):
        yield value


def may_be_an_array(value: ast.expr, source: Source) -> bool:
    if isinstance(value, ast.BinOp):
        return may_be_an_array(value.left, source) or may_be_an_array(value.right, source)
    if isinstance(value, ast.Name):
        return not _is_a_counter(value, source)
    if isinstance(value, ast.Subscript) and getattr(value.value, "attr", "") == "shape":
        return False
    return isinstance(value, _MAY_BE_AN_ARRAY) and called(value) not in _NO_ARRAY


def _is_a_counter(name: ast.Name, source: Source) -> bool:
    scope = source.scope(name)
    for node in walk(scope):
        if isinstance(node, ast.For) and called(node.iter) in ("range", "trange", "enumerate"):
            counter = node.target.elts[0] if isinstance(node.target, ast.Tuple) else node.target
            if mentions(counter, name.id):
                return True
    if not isinstance(scope, Function):
        return False
    defaults = zip(reversed(scope.args.args), reversed(scope.args.defaults), strict=False)
    return any(arg.arg == name.id and isinstance(getattr(default, "value", None), int) for arg, default in defaults)


def origin(value: ast.expr, source: Source) -> list[ast.expr]:
    """The expression itself and, for a variable, what its scope assigns to it."""
    name = dotted(value)
    assignments = (node for node in walk(source.scope(value)) if isinstance(node, ast.Assign))
    return [value, *(node.value for node in assignments if name and name in map(dotted, node.targets))]


def is_a_parameter(value: ast.expr, source: Source) -> bool:
    """Whether it depends on what callers pass, of which a trial may not see every kind."""
    scope = source.scope(value)
    names = (
        {each.arg for each in ast.walk(scope.args) if isinstance(each, ast.arg)} if isinstance(scope, Function) else ()
    )
    return any(isinstance(each, ast.Name) and each.id in names for each in operands(value))


def operands(value: ast.expr) -> list[ast.expr]:
    return [*operands(value.left), *operands(value.right)] if isinstance(value, ast.BinOp) else [value]


def if_it_can(method: str, value: ast.expr, source: Source, then: str = "") -> str:
    """The template for a value that may not have the method. One with a call in it must not be evaluated twice."""
    if any(isinstance(each, ast.Call | ast.NamedExpr | ast.Await | ast.Yield) for each in ast.walk(value)):
        return f"{{value}}.{method}(){then}"
    template = f'{{value}}.{method}(){then} if hasattr({{value}}, "{method}") else {{value}}'
    return f"({template})" if isinstance(next(source.ancestors(value)), ast.BinOp | ast.IfExp) else template


def in_each_item(method: str, then: str = "") -> str:
    """The template for a dictionary of which some values are arrays."""
    return f'{{k: v.{method}(){then} if hasattr(v, "{method}") else v for k, v in {{value}}.items()}}'
