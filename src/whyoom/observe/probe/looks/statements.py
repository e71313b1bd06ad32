"""Which of the user's statements fill a holder, also where they know it by another name or leave that to a library."""

from __future__ import annotations

from ..objects import FUNCTION, is_a, module_of_class, namespace_of_class, type_name
from .chains import last_name, owner_of
from .links import ITEM, Links, frame_of
from .roots import nested
from .stores import fills, naming
from .strays import is_a_context

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .chains import Node
    from .roots import Roots
    from .stores import Store, Stores

_PREFIX_ENDS = "_./"


def stores_into(holder: Node, roots: Roots, stores: Stores) -> list[Store]:
    if holder.root.built_at:
        return [(*holder.root.built_at, "fills")]
    name, is_attribute = last_name(holder)
    owner = owner_of(holder) if is_attribute else None
    if owner:
        found = stores.find(roots.library_code(type(owner.value)), name, True)
        if fills(found):
            return found + (_feeding(owner, roots, stores) or _under_another_name(holder, roots, stores))
    codes, parent = in_scope(holder, roots), holder.parent
    found = stores.find(codes, name, is_attribute)
    if not fills(found):
        found += _under_another_name(holder, roots, stores)
    if is_attribute and not found:
        return stores.by_name(codes, name)
    if found and parent and holder.link == ITEM and is_a(parent.value, dict):
        keys = [key for key, value in dict.items(parent.value) if value is holder.value and type(key) is str]
        return naming(found, keys[0]) if keys else found
    return found


def giving_the_key(example: Node, roots: Roots, stores: Stores) -> list[Store]:
    """A library files what a callback returns under the user's key with a prefix, as `eval_maps` for `maps`."""
    owner, parent = owner_of(example.holder), example.parent
    if not owner or roots.is_users_object(owner.value) or not parent or not is_a(parent.value, dict):
        return []
    key = Links().key(parent.value, example.value)
    if type(key) is not str:
        return []
    prefix_end = next((index for index, letter in enumerate(key) if letter in _PREFIX_ENDS), 0)
    found = stores.spelling(roots.users_code(), key[prefix_end + 1 :]) if prefix_end else []
    return found if len(found) == 1 else []


def in_scope(holder: Node, roots: Roots) -> list[CodeType]:
    """The code in which the holder's last name may mean the holder."""
    name, is_attribute = last_name(holder)
    code = holder.root.code if name == holder.root.name else _generator_with(holder)
    if code and not is_attribute:
        return [inner for inner in nested([code]) if inner is code or name in inner.co_freevars]
    if is_attribute and (function := _autograd_function_of(holder)):
        return roots.users_methods(function)
    codes = roots.users_code([type(node.value) for node in holder.lineage()])
    # A global or a closure's variable, not some function's own local of that name.
    return [each for each in codes if is_attribute or name not in each.co_varnames or name in each.co_cellvars]


def _generator_with(holder: Node) -> CodeType | None:
    """The code of the suspended frame whose variable is the last on the chain."""
    variable = next((node for node in reversed(holder.lineage()) if node.link.startswith(" → ")), None)
    frame = frame_of(variable.parent.value) if variable and variable.parent else None
    return frame.f_code if frame else None


def _autograd_function_of(holder: Node) -> type | None:
    owner = owner_of(holder)
    if owner is None or not is_a_context(owner.value):
        return None
    return namespace_of_class(type(owner.value)).get("_forward_cls")


def _feeding(owner: Node, roots: Roots, stores: Stores) -> list[Store]:
    """The user's statements that hand data to a library's object, such as a metric, or to one that contains it.

    The attributes of the user's own objects come first. Another name, such as a key in a collection of metrics, may
    mean something else in the user's code.
    """
    nodes = owner.lineage()[::-1] if owner.root.users else []
    own = [node for node in nodes if (parent := owner_of(node)) and roots.is_users_object(parent.value)]
    for node in own + nodes:
        if found := fills(stores.find(in_scope(node, roots), *last_name(node), calls=True)):
            return found
    return []


def _under_another_name(holder: Node, roots: Roots, stores: Stores) -> list[Store]:
    """As a function's parameter, or through the property for a private attribute."""
    if found := _through_a_partial(holder, stores):
        return found
    (name, is_attribute), codes = last_name(holder), in_scope(holder, roots)
    if is_attribute and name.startswith("_") and (found := fills(stores.find(codes, name[1:], True))):
        return found
    return stores.handing_on(codes, name, is_attribute, roots.users_code())


def _through_a_partial(holder: Node, stores: Stores) -> list[Store]:
    arguments = holder.parent
    partial: Any = arguments.parent.value if arguments and arguments.parent else None
    is_a_partial = (module_of_class(type(partial)), type_name(partial)) == ("functools", "partial")
    if not is_a_partial or type(partial.func) is not FUNCTION:
        return []
    code = partial.func.__code__
    given = [*zip(code.co_varnames[: code.co_argcount], partial.args), *partial.keywords.items()]
    names = [name for name, value in given if value is holder.value]
    return fills(stores.find([code], names[0], False)) if names else []
