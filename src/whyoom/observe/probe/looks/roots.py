"""Where chains of references start: the user's variables first, then the libraries'."""

from __future__ import annotations

import gc
import sys

from ....libraries.paths import is_users
from ....record.terms import NOTEBOOK
from .. import guest
from ..objects import CODE, FUNCTION, METHOD, MODULE, ancestor_named, ancestors, is_a, namespace_of_class
from . import strays
from .notebook import Notebook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import CodeType, TracebackType
    from typing import Any

    from .strays import Stray


class Root:
    """A named reference. `code` is the function whose local it is; a global has none."""

    __slots__ = ("built_at", "code", "is_in_threads", "name", "scope", "users")

    def __init__(
        self,
        name: str,
        scope: str,
        users: bool,
        code: CodeType | None = None,
        built_at: tuple[CodeType, int] | None = None,
    ) -> None:
        self.name, self.scope, self.users, self.code = name, scope, users, code
        self.built_at = built_at  # of a comprehension that is still running
        self.is_in_threads = False


LEAST_THREADS = 3  # that run one function, to count as never stopped
_AROUND_OPTIMIZERS = {"LRScheduler", "_LRScheduler", "ReduceLROnPlateau", "AcceleratedScheduler", "Accelerator"}
_AROUND_FUNCTIONS = {id(staticmethod), id(classmethod), id(METHOD)}  # to compare classes could run a metaclass's code
_is_users_file: dict[str, bool] = {}


class Roots:
    def __init__(
        self,
        libraries: tuple[str, ...],
        failure: TracebackType | None = None,
        hidden: Iterable[tuple[str, object]] = (),
        deferred: tuple[type, ...] = (),
        deferred_code: tuple[str, ...] = (),
    ) -> None:
        self.values: list[object] = []
        self.roots: list[Root] = []
        self.thinning: dict[int, float] = {}  # by a collection's id: how many items each one listed stands for
        self._libraries = libraries
        self._strays: list[Root] = []
        self._users_modules: list[dict[str, Any]] = []
        self._users_module_names: set[str] = set()
        # Outer frames first: their names are the ones that last.
        frames = [(code, variables) for code, _, variables in reversed(guest.stacks())] + _frames_of(failure)
        self._users_frames = [code for code, _ in frames if self.is_users(code.co_filename)]
        modules, self._notebook = self._modules(), Notebook()

        for name, namespace in modules:
            file = namespace.get("__file__")
            if name == "__main__" or (type(file) is str and self.is_users(file)):
                self._add_globals(name, namespace)
        self._add_users_locals(frames)
        self._defer(deferred)
        # After the user's own, so that it is named only for what nothing else keeps.
        for name, value in self._notebook.kept:
            self._add(value, Root(name, NOTEBOOK, True))
        modules += [("get_ipython()", namespace) for namespace in self._notebook.internals]
        others = [frame for frame in frames if not self.is_users(frame[0].co_filename)]
        others = [
            (code, [each for each in variables if is_a(each[1], deferred)])
            if code.co_filename.startswith(deferred_code)
            else (code, variables)
            for code, variables in others
        ]
        self._add_libraries_locals([frame for frame in others if not frame[0].co_filename.startswith(libraries[0])])
        for name, value in hidden:
            self._add(value, Root(name, "", False))
        self.libraries_end = len(self.values)
        self._module_names = [name for name, _ in modules]
        self.values += [namespace for _, namespace in modules]

    def walk(self, targets: tuple[type, ...], everything: bool = False) -> tuple[list[Any], list[int], list[Any]]:
        ends = self.users_end, self.libraries_end
        objects, parents, garbage, thinned, unnamed = guest.walk(self.values, *ends, targets, everything)
        self.thinning = {collection: had / stay for collection, had, stay in thinned}
        self._walk_on_from(strays.named(unnamed, self.is_users) if unnamed else [], targets, objects, parents)
        return objects, parents, garbage

    def _walk_on_from(
        self, found: list[Stray], targets: tuple[type, ...], objects: list[Any], parents: list[int]
    ) -> None:
        """Adds to a walk of everything the arrays that it did not reach. An array that it did reach becomes None."""
        by_name = {(name, scope): Root(name, scope, True, built_at=place) for _, name, scope, place in found}
        self._strays = [by_name[name, scope] for _, name, scope, _ in found]
        if not found:
            return
        starts = [value for value, _, _, _ in found] + self.values[self.libraries_end :]
        more, their_parents, _, thinned, _ = guest.walk(starts, len(found), len(found), targets, False)
        self.thinning.update({collection: had / stay for collection, had, stay in thinned})
        known, first = set(map(id, objects)), len(objects)
        objects += [None if is_a(value, targets) and id(value) in known else value for value in more]
        parents += [parent + first if parent >= 0 else parent - len(self.values) for parent in their_parents]

    def is_a_namespace(self, number: int) -> bool:
        return self.libraries_end <= number < len(self.values)

    def root(self, number: int) -> Root:
        if number >= len(self.values):
            return self._strays[number - len(self.values)]
        if number < self.libraries_end:
            return self.roots[number]
        return Root(self._module_names[number - self.libraries_end], "", False)

    def is_known_namespace(self, number: int) -> bool:
        """Whether this root is a namespace whose entries are roots themselves."""
        return number < len(self.values) and any(
            self.values[number] is known for known in self._users_modules + self._notebook.internals
        )

    def put_known_namespaces_last(self) -> None:
        """Then a search of everything finds what else there is, before it finds those entries again."""
        order = sorted(range(self.libraries_end, len(self.values)), key=self.is_known_namespace)
        self._module_names = [self._module_names[number - self.libraries_end] for number in order]
        self.values[self.libraries_end :] = [self.values[number] for number in order]

    def is_users(self, file: str) -> bool:
        if file not in _is_users_file:
            _is_users_file[file] = is_users(file, self._libraries)
        return _is_users_file[file]

    def _defer(self, kinds: tuple[type, ...]) -> None:
        """An optimizer reaches the weights in fewer steps than the model does, but they are the model's."""
        are_late = [is_a(value, kinds) or (bool(kinds) and _steers_an_optimizer(value)) for value in self.values]
        order = sorted(range(len(self.values)), key=are_late.__getitem__)
        self.values, self.roots = [self.values[index] for index in order], [self.roots[index] for index in order]
        self.users_end = are_late.count(False)

    def _modules(self) -> list[tuple[str, dict[str, Any]]]:
        loaded = [
            (name, guest.attributes(module)) for name, module in list(sys.modules.items()) if is_a(module, MODULE)
        ]
        return [(name, namespace) for name, namespace in loaded if namespace is not None]

    def _add(self, value: object, root: Root) -> None:
        self.values.append(value)
        self.roots.append(root)

    def _add_libraries_locals(self, frames: list[tuple[CodeType, list[tuple[str, object]]]]) -> None:
        for code, variables in frames:
            for name, value in variables:
                self._add(value, Root(name, f"{code.co_name}()", False, code))

    def _add_users_locals(self, frames: list[tuple[CodeType, list[tuple[str, object]]]]) -> None:
        """A variable of a function that many threads are running is one root for them all."""
        targets = _thread_targets([code for code, _ in frames])
        crowded = {code for code in set(targets) if targets.count(code) >= LEAST_THREADS}
        shared: dict[tuple[CodeType, str], Root] = {}
        for code, variables in frames:
            for name, value in variables if self.is_users(code.co_filename) else ():
                root = Root(name, f"{code.co_name}()", True, code)
                if code in crowded:
                    root = shared.setdefault((code, name), root)
                    root.is_in_threads = True
                self._add(value, root)

    def _add_globals(self, module: str, namespace: dict[str, Any]) -> None:
        self._users_module_names.add(module)
        if any(namespace is known for known in self._users_modules):
            return  # multiprocessing lists the main module under two names
        self._users_modules.append(namespace)
        scope = "" if module in ("__main__", "__mp_main__") else module
        for name, value in list(namespace.items()):
            if type(name) is not str or name.startswith("__") or self._notebook.has_made(name, value):
                continue
            self._add(value, Root(name, scope, True))
            if is_a(value, type) and namespace_of_class(value).get("__module__") == module:
                for attribute, item in list(namespace_of_class(value).items()):
                    self._add(item, Root(f"{name}.{attribute}", scope, True))

    def users_code(self, classes: Iterable[type] = ()) -> list[CodeType]:
        """The user's running code, functions and methods, with everything nested in them."""
        codes = _codes(self.values[: self.users_end], classes)
        return nested(self._users_frames + [code for code in codes if self.is_users(code.co_filename)])

    def users_methods(self, kind: type) -> list[CodeType]:
        return nested([code for code in _codes([], [kind]) if self.is_users(code.co_filename)])

    def library_code(self, kind: type) -> list[CodeType]:
        """The methods of a class that the user did not write."""
        return [code for code in _codes([], [kind]) if not self.is_users(code.co_filename)]

    def is_users_object(self, value: object) -> bool:
        module = namespace_of_class(type(value)).get("__module__")
        return type(module) is str and module in self._users_module_names


def _steers_an_optimizer(value: object) -> bool:
    return ancestor_named(value, _AROUND_OPTIMIZERS) is not None


def _thread_targets(codes: list[CodeType]) -> list[CodeType]:
    """What each thread was started with, or its class's own `run`. `codes` are the frames' code, outermost first."""
    file = getattr(sys.modules.get("threading"), "__file__", None)
    return [
        inner
        for outer, inner in zip(codes, codes[1:])
        if outer.co_filename == file != inner.co_filename and outer.co_name in ("run", "_bootstrap_inner")
    ]


def _codes(members: list[Any], classes: Iterable[type]) -> list[CodeType]:
    for kind in classes:
        for ancestor in ancestors(kind):
            members += namespace_of_class(ancestor).values()
    members = [member.__func__ if id(type(member)) in _AROUND_FUNCTIONS else member for member in members]
    functions = [member for member in members if type(member) is FUNCTION]
    functions += [
        inner for inner in (function.__dict__.get("__wrapped__") for function in functions) if type(inner) is FUNCTION
    ]
    return [function.__code__ for function in functions]


def nested(codes: list[CodeType]) -> list[CodeType]:
    found: dict[int, CodeType] = {}
    while codes:
        code = codes.pop()
        if id(code) not in found:
            found[id(code)] = code
            codes += [constant for constant in code.co_consts if type(constant) is CODE]
    return list(found.values())


def _frames_of(traceback: TracebackType | None) -> list[tuple[CodeType, list[tuple[str, object]]]]:
    frames = []
    while traceback:
        frame = traceback.tb_frame
        named = [(guest.local_name(frame, value), value) for value in gc.get_referents(frame)]
        frames.append((frame.f_code, [(name, value) for name, value in named if name]))
        traceback = traceback.tb_next
    return frames
