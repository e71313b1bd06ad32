"""Finds the statements that store into a holder, since that is the line to change.

The bytecode gives the candidates. Where several could be the one, the interpreter's counters tell which ran, or else
a brief trace.
"""

from __future__ import annotations

import os
import sys

from ....record.terms import FILLING
from .counters import lines_that_ran

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from ..context import Context
    from .tracing import Tracing

    Store = tuple[CodeType, int, str]

_VARIABLE = ("FAST", "NAME", "GLOBAL", "DEREF")
_STANDARD = os.path.dirname(os.__file__)
_FILLING = FILLING | {"submit", "send"}  # as an executor and a generator take their work
MOST_STORES = 16
LONGEST_KEY = 4  # instructions that give a subscript its key


class Stores:
    def __init__(self, context: Context, tracing: Tracing) -> None:
        self._context, self._tracing = context, tracing
        self._known: dict[tuple[CodeType, str, bool, bool], list[Store]] = {}
        self._seen_running: set[tuple[str, int]] = set()

    def find(self, codes: list[CodeType], name: str, is_attribute: bool, calls: bool = False) -> list[Store]:
        """With `calls`, a line that calls the name counts as filling it."""
        found = []
        for code in codes:
            if name in code.co_names or (
                not is_attribute and name in code.co_varnames + code.co_cellvars + code.co_freevars
            ):
                key = (code, name, is_attribute, calls)
                if key not in self._known:
                    self._known[key] = _scan(*key)
                found += self._known[key]
        return found[:MOST_STORES]

    def mentioning(self, codes: list[CodeType], names: tuple[str, ...]) -> list[Store]:
        """The lines that use one of these names, by itself or as an attribute."""
        return [
            (code, line, "binds")
            for code in codes
            if not set(names).isdisjoint(code.co_names)
            for line, instructions in _by_line(code).items()
            if any(
                each.opname.startswith("LOAD_") and each.opname != "LOAD_CONST" and each.argval in names
                for each in instructions
            )
        ][:MOST_STORES]

    def by_name(self, codes: list[CodeType], name: str) -> list[Store]:
        """For an attribute that is only set through `setattr`: the lines that spell its name, outside `__init__`."""
        return [
            (code, line, "updates")
            for code in codes
            if code.co_name != "__init__" and any(type(each) is str and each == name for each in code.co_consts)
            for line, instructions in _by_line(code).items()
            if _spells(instructions, name)
        ][:MOST_STORES]

    def spelling(self, codes: list[CodeType], key: str) -> list[Store]:
        """The lines that have this text, also among the keys of a dictionary that they build."""
        return [
            (code, line, "fills")
            for code in codes
            if any(_has_key(each, key) for each in code.co_consts)
            for line, instructions in _by_line(code).items()
            if any(each.opname == "LOAD_CONST" and _has_key(each.argval, key) for each in instructions)
        ][:MOST_STORES]

    def handing_on(
        self, codes: list[CodeType], name: str, is_attribute: bool, functions: list[CodeType]
    ) -> list[Store]:
        """The lines that give the name to one of `functions` that fills a parameter."""
        found = []
        for code in codes:
            if name not in code.co_names + code.co_varnames + code.co_cellvars + code.co_freevars:
                continue
            called = [each for each in functions if each.co_name in code.co_names + code.co_varnames]
            helpers = {each.co_name for each in called if self._fills_a_parameter(each)}
            for line, instructions in _by_line(code).items() if helpers else ():
                used = [access for each in instructions for access in accesses(each.opname, each.argval)]
                if (False, is_attribute, name) in used and any(word in helpers for _, _, word in used):
                    found.append((code, line, "fills"))
        return found[:MOST_STORES]

    def _fills_a_parameter(self, code: CodeType) -> bool:
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        is_a_method = parameters[:1] in (("self",), ("cls",))  # which fills its own attributes
        return any(fills(self.find([code], name, False)) for name in parameters[is_a_method:])

    def confirm(self, stores: list[Store]) -> None:
        """If the likeliest of `stores` are several, record which of them have run."""
        rivals = next(filter(None, ([s for s in stores if s[2] == verb] for verb in ("fills", "updates", "binds"))), [])
        if len(rivals) < 2:
            return
        running = {code: lines_that_ran(code) for code in {store[0] for store in rivals}}
        ran = {(code.co_filename, line) for code, line, _ in rivals if line in running[code]}
        if not ran:  # the counters start only once a function has been busy, and older Pythons have none
            self._tracing.watch(tuple([(code, line) for code, line, _ in rivals]))
        elif new := ran - self._seen_running:
            self._seen_running |= new
            self._context.write({"type": "traced", "lines": sorted(new)}, "head")


def naming(stores: list[Store], key: str) -> list[Store]:
    """Of stores into one dictionary, those on a line that has the key, if any has."""
    found = [
        (code, line, verb)
        for code, line, verb in (stores if len(stores) > 1 else ())
        if _spells(_by_line(code).get(line, []), key)
    ]
    return found if fills(found) else stores


def fills(stores: list[Store]) -> list[Store]:
    return [store for store in stores if store[2] == "fills"]


def _has_key(constant: object, key: str) -> bool:
    parts = constant if type(constant) is tuple else (constant,)
    return any(type(part) is str and part == key for part in parts)


def _spells(instructions: list[Any], text: str) -> bool:
    return any(each.opname == "LOAD_CONST" and each.argval == text for each in instructions)


def _with_lines(code: CodeType) -> list[tuple[int, Any]]:
    """Its instructions in order, each after the number of its line."""
    dis, line = disassembler(), code.co_firstlineno
    if not hasattr(dis, "get_instructions"):
        return []
    starts, found = dict(dis.findlinestarts(code)), []
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        found.append((line, instruction))
    return found


def _by_line(code: CodeType) -> dict[int, list[Any]]:
    lines: dict[int, list[Any]] = {}
    for line, instruction in _with_lines(code):
        lines.setdefault(line, []).append(instruction)
    return lines


def as_recorded(stores: list[Store]) -> list[tuple[str, int, str]]:
    return [(code.co_filename, line, verb) for code, line, verb in stores]


def disassembler() -> Any:
    """Nearly every job has loaded it. Otherwise it is imported, unless the job has files of those names."""
    ahead = sys.path[: sys.path.index(_STANDARD)] if _STANDARD in sys.path else sys.path
    if "dis" not in sys.modules and not any(
        os.path.exists(f"{folder or '.'}/{name}.py") for folder in ahead for name in ("dis", "opcode")
    ):
        __import__("dis")
    return sys.modules.get("dis")


def _scan(code: CodeType, name: str, is_attribute: bool, calls: bool) -> list[Store]:
    loading: set[int] = set()
    verbs: dict[int, str] = {}
    numbered = _with_lines(code)
    instructions = [instruction for _, instruction in numbered]
    for index, (line, instruction) in enumerate(numbered):
        for stores, attribute, argument in accesses(instruction.opname, instruction.argval):
            if argument == name and attribute == is_attribute:
                if stores:
                    verbs.setdefault(line, "updates" if line in loading else "binds")
                else:
                    loading.add(line)
                    if calls and (_is_called(instructions, index) or _has_an_item_called(numbered, index)):
                        verbs[line] = "fills"
            elif attribute and not stores and argument in _FILLING and line in loading:
                verbs[line] = "fills"
        if instruction.opname == "STORE_SUBSCR" and line in loading and _is_subscripted(instructions[:index], name):
            verbs[line] = "fills"
    return [(code, line, verb) for line, verb in verbs.items()]


def _is_subscripted(before: list[Any], name: str) -> bool:
    """Whether the name is part of `target[key]`, the last two operands, and not just of the value that is stored."""
    operands = 0
    for instruction in reversed(before):
        if instruction.opname.startswith(("SWAP", "ROT_")) or "JUMP" in instruction.opname:
            return True  # as in `target[key] += value`, where the order does not tell
        if any(argument == name for _, _, argument in accesses(instruction.opname, instruction.argval)):
            return True
        operands += disassembler().stack_effect(instruction.opcode, instruction.arg)
        if operands >= 2:
            break
    return False


def _is_called(instructions: list[Any], index: int) -> bool:
    """Whether what this instruction loads is about to be called. Before 3.11 only a method shows that."""
    load, following = instructions[index : index + 2]
    if following.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return False
    beside = following if sys.version_info >= (3, 13) else instructions[index - 1]
    return bool(load.opname == "LOAD_METHOD" or "NULL" in load.argrepr or beside.opname == "PUSH_NULL")


def _has_an_item_called(numbered: list[tuple[int, Any]], index: int) -> bool:
    """As in `metrics["train"](scores)`: a subscript, no attribute of its result, and then a call."""
    rest = [each for line, each in numbered[index + 1 :] if line == numbered[index][0]]
    for position, each in enumerate(rest[: LONGEST_KEY + 1]):
        if each.opname == "BINARY_SUBSCR" or each.argrepr == "[]":
            after = [later.opname for later in rest[position + 1 :]]
            has_arguments = bool(after) and after[0].startswith(("LOAD_", "PUSH_NULL"))
            return has_arguments and after[0] not in ("LOAD_ATTR", "LOAD_METHOD") and "CALL" in " ".join(after)
    return False


def accesses(operation: str, argument: object) -> list[tuple[bool, bool, object]]:
    """Whether an instruction stores, whether to an attribute, and the name. Some do two things."""
    if not operation.startswith(("LOAD_", "STORE_")):
        return []
    stores = operation.startswith("STORE_")
    if operation.endswith(("_ATTR", "_METHOD")):
        return [(stores, True, argument)]
    if not any(kind in operation for kind in _VARIABLE):
        return []
    if isinstance(argument, tuple):
        return [(stores, False, argument[0]), (operation.endswith("STORE_FAST"), False, argument[1])]
    return [(stores, False, argument)]
