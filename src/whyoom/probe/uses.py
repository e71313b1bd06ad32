"""Finds the statements that bound a holder, and those that read it. Neither need have run yet."""

from __future__ import annotations

from ..record.terms import FILLING
from .objects import is_a
from .stores import accesses, disassembler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

NEAR = 6  # lines from the test of a length, or from the statement that fills, to the one that takes out
MOST_LINES = 16
_REMOVING = {"pop", "popleft", "popitem", "remove", "clear", "DELETE_SUBSCR", "STORE_SUBSCR"}
_TESTS_A_LENGTH = {"len", "COMPARE_OP"}
_SLICING = {"BUILD_SLICE", "BINARY_SLICE", "slice"}
_SCALARS = (int, float, str, type(None))


class Line:
    """One that mentions the name."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.words: set[str] = set()  # its operations, the names that it loads, and the types of its constants
        self.rebinds = self.takes_the_start = False
        self.keys: list[object] = []  # for each load of the name, the constant that follows it or None


class Uses:
    def __init__(self) -> None:
        self._known: dict[tuple[CodeType, str, bool], list[Line]] = {}

    def bounding(self, codes: list[CodeType], name: str, is_attribute: bool) -> list[tuple[str, int]]:
        """As `if len(replay) > 100: replay.pop(0)` does, or `replay = replay[-100:]` just after an `append`."""
        found = []
        for code in codes:
            lines = self._lines(code, name, is_attribute)
            tests = [
                line.number for line in lines if line.words >= _TESTS_A_LENGTH and "RAISE_VARARGS" not in line.words
            ]
            fills = [line.number for line in lines if line.words & FILLING]
            for line in lines:
                drops_the_oldest = "DELETE_SUBSCR" in line.words or (line.rebinds and not line.takes_the_start)
                is_cut = bool(line.words & _SLICING) and drops_the_oldest
                earlier = tests + fills if is_cut else tests if line.words & _REMOVING else []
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
    for instruction, following in zip(instructions, instructions[1:]):
        number = starts.get(instruction.offset) or number
        line = lines.setdefault(number, Line(number))
        line.words.add(instruction.opname)
        if instruction.opname == "LOAD_CONST":
            line.words.add(type(instruction.argval).__name__)
        for stores, attribute, argument in accesses(instruction.opname, instruction.argval):
            if (argument, attribute) != (name, is_attribute):
                line.words.add(str(argument))
            elif stores:
                line.rebinds = True
            else:
                is_text = following.opname == "LOAD_CONST" and type(following.argval) is str
                start = getattr(following.argval, "start", following.argval)  # since 3.14 a slice can be a constant
                line.takes_the_start |= following.opname == "LOAD_CONST" and start is None
                line.keys.append(following.argval if is_text else None)
    return [line for line in lines.values() if line.keys]
