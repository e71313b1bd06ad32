"""Names what no variable reaches: a loop's iterator, a comprehension's list, and what native code keeps."""

from __future__ import annotations

from ....record.terms import COMPREHENSIONS
from .. import guest
from ..objects import FUNCTION, METHOD, ancestor_named, ancestors, collection_type, is_a, namespace_of_class, type_name

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import CodeType

    # With its name, its scope, and for a comprehension the line that is building it.
    Stray = tuple[object, str, str, "tuple[CodeType, int] | None"]

CALLBACK, CONTEXT = "the callback ", "ctx"
LEAST_BUILT = 3  # items; a shorter list on a stack is more likely an argument
_COMPREHENSIONS = {list: COMPREHENSIONS[0], dict: COMPREHENSIONS[1], set: COMPREHENSIONS[1]}


def named(strays: list[object], is_users: Callable[[str], bool]) -> list[Stray]:
    """Most are a library's own, or a call's arguments, and are left out."""
    operands = [each for each in guest.operands() if is_users(each[0].co_filename)]
    frames = [code for code, _, _ in operands]
    stacked = {address: (code, line) for code, line, address in operands}
    found: list[Stray] = []
    for stray in strays:
        place = stacked.get(id(stray))
        if place is None:
            found.append((stray, *_in_native_code(stray, is_users), None))
        else:
            found.append(
                (stray, _on_a_stack(stray), _scope(place[0], frames), place if collection_type(stray) else None)
            )
    return [each for each in found if each[1]]


def is_a_context(value: object) -> bool:
    """Whether it is the `ctx` of an autograd function."""
    return ancestor_named(value, ("FunctionCtx",)) is not None


def _on_a_stack(value: object) -> str:
    kind = collection_type(value)
    if kind:
        return _COMPREHENSIONS.get(kind, "") if kind.__len__(value) >= LEAST_BUILT else ""
    is_an_iterator = any("__next__" in namespace_of_class(each) for each in ancestors(type(value)))
    return f"for … in {type_name(value)}(…)" if is_an_iterator else ""


def _in_native_code(value: object, is_users: Callable[[str], bool]) -> tuple[str, str]:
    """Its name and its scope."""
    if is_a_context(value):
        return CONTEXT, f"{type_name(value).rpartition('Backward')[0]}.forward()"
    function = value.__func__ if is_a(value, METHOD) else value  # type: ignore[attr-defined]
    if type(function) is FUNCTION and is_users(function.__code__.co_filename):
        return CALLBACK + function.__qualname__, ""
    return "", ""


def _scope(code: CodeType, frames: list[CodeType]) -> str:
    """Before Python 3.12 a comprehension is a function of its own, which the user does not see."""
    outward = (each.co_name for each in frames[frames.index(code) :])
    name = next((each for each in outward if each == "<module>" or not each.startswith("<")), "<module>")
    return "" if name == "<module>" else f"{name}()"
