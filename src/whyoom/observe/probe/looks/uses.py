"""Finds the statements that bound a holder, and those that read it. Neither need have run yet."""

from __future__ import annotations

from ....record.terms import FILLING
from ..objects import is_a
from .stores import accesses, disassembler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

NEAR = 6  # lines from the test of a length, or from the statement that fills, to the one that takes out
MOST_LINES = 16
LOOK_AHEAD = 12  # instructions; enough for `[-self.config.capacity:]`
_REMOVING = {"pop", "popleft", "popitem", "remove", "clear", "DELETE_SUBSCR"}
_SCALARS = (int, float, str, type(None))


class Line:
    """One that loads the name."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.words: set[str] = set()  # its operations, and the other names that it loads
        self.rebinds = self.compares_a_call = self.slices_the_end = self.slices_the_start = False
        self.keys: list[object] = []  # for each load of the name, the text that follows it or None

    @property
    def tests_the_length(self) -> bool:
        return self.compares_a_call and "len" in self.words and "RAISE_VARARGS" not in self.words

    @property
    def drops_the_oldest(self) -> bool:
        return (self.slices_the_end and self.rebinds) or (self.slices_the_start and "DELETE_SUBSCR" in self.words)

    def note_load(self, after: list[Any]) -> None:
        """`after` are the instructions that follow it."""
        first = after[0].argval if after[0].opname == "LOAD_CONST" else False
        self.keys.append(first if type(first) is str else None)
        operations = [each for each in after if not each.opname.startswith(("LOAD_", "UNARY_NEGATIVE", "PRECALL"))]
        if type(first) is slice or (operations and operations[0].opname in ("BUILD_SLICE", "BINARY_SLICE")):
            start = first.start if type(first) is slice else first  # since 3.14 a slice can be a constant
            self.slices_the_start |= start is None
            self.slices_the_end |= start is not None
        elif len(operations) > 1 and "CALL" in operations[0].opname and operations[1].opname == "COMPARE_OP":
            operand = after[after.index(operations[1]) - 1].argval
            self.compares_a_call |= not (type(operand) is int and operand <= 1)  # that only asks if it is empty


class Uses:
    def __init__(self) -> None:
        self._known: dict[tuple[CodeType, str, bool], list[Line]] = {}

    def bounding(self, codes: list[CodeType], name: str, is_attribute: bool, value: Any) -> list[tuple[str, int]]:
        """As `if len(replay) > 100: replay.pop(0)` does, or `replay = replay[-100:]` just after an `append`."""
        removing = _REMOVING | {"STORE_SUBSCR"} if is_a(value, list) else _REMOVING  # a ring overwrites its items
        found = []
        for code in codes:
            lines = self._lines(code, name, is_attribute)
            tests = [line.number for line in lines if line.tests_the_length]
            fills = [line.number for line in lines if line.words & FILLING]
            for line in lines:
                earlier = tests if line.words & removing else []
                if line.drops_the_oldest:
                    earlier = tests + fills
                if any(0 <= line.number - number <= NEAR for number in earlier):
                    found.append((code.co_filename, line.number))
        return found[:MOST_LINES]

    def reading(self, codes: list[CodeType], name: str, is_attribute: bool, value: Any) -> list[tuple[CodeType, int]]:
        """Not those that only take a number from it, as `checkpoint["epoch"]` does."""
        items = list(dict.items(value)) if is_a(value, dict) else []
        of_scalars = [key for key, item in items if type(key) is str and is_a(item, _SCALARS)]
        found = [
            (code, line.number)
            for code in codes
            for line in self._lines(code, name, is_attribute)
            if any(key not in of_scalars for key in line.keys)
        ]
        return found[-MOST_LINES:]

    def _lines(self, code: CodeType, name: str, is_attribute: bool) -> list[Line]:
        if name not in code.co_names + code.co_varnames + code.co_cellvars + code.co_freevars:
            return []
        if (code, name, is_attribute) not in self._known:
            self._known[code, name, is_attribute] = _scan(code, name, is_attribute)
        return self._known[code, name, is_attribute]


def _scan(code: CodeType, name: str, is_attribute: bool) -> list[Line]:
    dis = disassembler()
    if not hasattr(dis, "get_instructions"):
        return []
    starts, number = dict(dis.findlinestarts(code)), code.co_firstlineno
    lines: dict[int, Line] = {}
    instructions = list(dis.get_instructions(code))
    for index, instruction in enumerate(instructions[:-1]):
        number = starts.get(instruction.offset) or number
        line = lines.setdefault(number, Line(number))
        line.words.add(instruction.opname)
        for stores, attribute, argument in accesses(instruction.opname, instruction.argval):
            if (argument, attribute) != (name, is_attribute):
                line.words.add(str(argument))
            elif stores:
                line.rebinds = True
            else:
                line.note_load(instructions[index + 1 : index + 1 + LOOK_AHEAD])
    return [line for line in lines.values() if line.keys]
