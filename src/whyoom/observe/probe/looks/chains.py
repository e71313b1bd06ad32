"""Turns the walk's tree of references into holders.

An array's holder is the longest collection on its chain, since that is where such arrays gather:
`history["loss"]` and not `history`. A chain without one is held by its last name. What lies beyond
an exception belongs to whoever keeps the exception.
"""

from __future__ import annotations

from ..objects import FUNCTION, ancestor_named, collection_type, is_a, length, module_of_class, type_name
from .links import ITEM, Links, closure_variable, is_internal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container
    from typing import Any

    from .roots import Root, Roots

MOST_NAMES = 8  # deeper than this, as in a linked list, more names do not help
MOST_LINKS = 16
LEAST_TUPLE = 8  # a shorter tuple is a record and no collection


class Node:
    """One object on a chain, with what its chain has shown so far."""

    parent: Node | None = None
    link = ""  # how the parent refers to it; an item's key is looked up only when it is needed
    namespace = traceback = compiled = fed = False
    role: str | None = None
    longest: Node | None = None  # the collection that holds it
    first: Node | None = None  # the first collection on the chain
    length = names = depth = 0
    thinning = 1.0  # of its items, and of the collections that it is in

    def __init__(self, value: Any, root: Root) -> None:
        self.value, self.root = value, root
        self._named: Node | None = None

    @property
    def holder(self) -> Node:
        return self.longest or self._named or self

    def lineage(self) -> list[Node]:
        """From the root down. Of a very deep chain, only the start."""
        node: Node | None = self if self.depth <= MOST_LINKS * 4 else self._named
        nodes = []
        while node:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]


class Chains:
    def __init__(
        self,
        roots: Roots,
        objects: list[Any],
        parents: list[int],
        namespaces: dict[str, str | None] | None = None,
        owners: dict[type, str] | None = None,
        fed: Container[int] = (),
        links: dict[str, str] | None = None,
        compiled: tuple[type, ...] = (),
        attributes: dict[str, str] | None = None,
    ) -> None:
        """`fed` are the ids of the model's arguments. The other options are the adapters'."""
        self._links, self._roots = Links(), roots
        self._namespaces, self._owners = namespaces or {}, list((owners or {}).items())
        self.nodes: list[Node] = []
        for value, parent in zip(objects, parents):
            if parent < 0:
                node = Node(value, roots.root(-1 - parent))
                node.namespace = roots.is_a_namespace(-1 - parent)
            else:
                node = self._child(self.nodes[parent], value)
            if id(value) in roots.thinning:
                node.thinning *= roots.thinning[id(value)]
            node.fed |= id(value) in fed
            node.traceback |= is_a(value, BaseException) or type_name(value) == "traceback"
            node.role = next((role for kind, role in self._owners if is_a(value, kind)), node.role)
            if links and node.role:
                node.role = links.get(node.link, node.role)
            if attributes:
                node.role = attributes.get(node.link, node.role)
            if compiled and is_a(value, compiled) and not node.compiled:
                node.compiled, node.longest, node.first = True, node, node
            self.nodes.append(node)

    def _child(self, parent: Node, value: Any) -> Node:
        node = Node(value, parent.root)
        node.parent, node.depth, node.names = parent, parent.depth + 1, parent.names
        node.longest, node.first, node._named = parent.longest, parent.first, parent._named or parent
        node.role, node.traceback, node.fed = parent.role, parent.traceback, parent.fed
        node.compiled, node.thinning = parent.compiled, parent.thinning
        owner, kind = parent.parent and parent.parent.value, collection_type(parent.value)
        if parent.namespace:
            node.link = self._links.entry(parent.value, value)
        elif kind is dict and type(value) is dict and not parent.link and _is_thread_local(owner):
            node.namespace = True  # of one thread
        elif self._links.is_own_namespace(parent.value, value):
            node.namespace = True
        elif kind is None:
            node.link = self._links.attribute(parent.value, value)
        elif type(owner) is FUNCTION and parent.value is owner.__closure__:
            node.link = closure_variable(owner, value)
        else:
            node.link = ITEM
            self._note_collection(parent, node, kind)
        if is_internal(owner if parent.namespace else parent.value, node.link):
            node.link = ""
        if node.link[1:] in self._namespaces and is_a(value, dict):
            node.role = self._namespaces[node.link[1:]] or node.role
            node.link, node.namespace = "", True
        if node.link not in ("", ITEM) and node.names < MOST_NAMES and not node.traceback:
            node.names += 1
            node._named = None
        return node

    def _note_collection(self, collection: Node, item: Node, kind: type) -> None:
        collection.length = length(collection.value) or 0
        if (
            collection.traceback
            or collection.compiled
            or collection.depth > MOST_LINKS
            or (kind is tuple and collection.length < LEAST_TUPLE)
        ):
            return
        item.first = item.first or collection
        if not item.longest or collection.length > item.longest.length:
            item.longest = collection

    def users_name(self, value: object) -> str | None:
        nodes = (node for node in self.nodes if node.value is value and node.root.users)
        return next((self.text(node) for node in nodes if not self._start(node.lineage())[1]), None)

    def _start(self, lineage: list[Node]) -> tuple[int, bool]:
        """Where the chain last comes out of a library's private attributes, and whether it ends among them.

        The user knows `Tagger.outputs`, and not `trainer._data_connector._datahook_selector.model.outputs`.
        """
        start, hidden, is_users = 0, False, True
        for index, node in enumerate(lineage):
            hidden |= node.link.startswith("._") and not node.link.startswith(".__") and not is_users
            if not node.namespace:
                is_users = self._roots.is_users_object(node.value)
                if hidden and is_users:
                    start, hidden = index, False
        return start, hidden

    def text(self, node: Node, keys: bool = True) -> str:
        lineage = node.lineage()
        start = self._start(lineage)[0]
        words = type_name(lineage[start].value) if start else node.root.name
        lineage = [step for step in lineage[start + 1 :] if step.link]
        for step in lineage[:MOST_LINKS]:
            words += (
                self._links.item(step.parent.value, step.value)
                if keys and step.parent and step.link == ITEM
                else step.link
            )
        is_cut = len(lineage) > MOST_LINKS or node.depth > MOST_LINKS * 4
        return f"{words} …" if is_cut else words

    def variable(self, node: Node) -> str:
        """The dotted name that leads to it: `trainer.history` for `trainer.history["loss"]`."""
        lineage = node.lineage()
        start = self._start(lineage)[0]
        name = type_name(lineage[start].value) if start else node.root.name
        is_past_an_item = False
        for step in lineage[start + 1 :]:
            if step.link.startswith(" → "):
                name, is_past_an_item = step.link.split()[1], False
            elif step.link and not step.link.startswith("."):
                is_past_an_item = True
            elif not is_past_an_item:
                name += step.link
        return name


def _is_thread_local(value: object) -> bool:
    kind = ancestor_named(value, ("_local",))
    return kind is not None and module_of_class(kind) == "_thread"


def owner_of(holder: Node) -> Node | None:
    """The object that has the holder's last name as an attribute."""
    named = next((node for node in reversed(holder.lineage()) if node.link.startswith(".")), None)
    owner = named.parent if named else None
    while owner and owner.namespace:
        owner = owner.parent
    return owner


def last_name(holder: Node) -> tuple[str, bool]:
    """The name that code would store to in order to change the holder, and whether it is an attribute."""
    for node in reversed(holder.lineage()):
        if node.link.startswith("."):
            return node.link[1:], True
        if node.link.startswith(" → "):
            return node.link.split()[1], False
    owner, _, name = holder.root.name.rpartition(".")
    return name, bool(owner)
