"""Reads the text of a program that XLA has compiled, in which the instructions stand in the order of their running."""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    Frame = tuple[str, int, str]  # a file, a line and a function

_COMPUTATION = re.compile(r"(ENTRY )?%?([\w.-]+) .*\{$")
_INSTRUCTION = re.compile(r"\s+(?:ROOT )?%?([\w.-]+) = (.*?) ([a-z][\w-]*)\((.*)")
_OPERAND = re.compile(r"%([\w.-]+)")
_ARRAY = re.compile(r"\b([a-z]+\d*\w*)\[([\d,<=]*)\]")
_CALLED = re.compile(
    r"\b(?:body|to_apply|calls|true_computation|false_computation|branch_computations)=(\{[^}]*|%[\w.-]+)"
)
_ALIAS = re.compile(r"\{(\d*)\}: \((\d+), \{\}")
_OF_A_FRAME = re.compile(r"(\w+)=(\d+)")
_LETTERS = {"f": "float", "bf": "bfloat", "s": "int", "u": "uint", "c": "complex"}
MOST_FRAMES = 64


class Value:
    """One array that an instruction gives."""

    def __init__(self, kind: str, sides: str) -> None:
        self.shape = tuple([int(side.lstrip("<=")) for side in sides.split(",") if side])
        letters, bits, rest = re.findall(r"([a-z]+)(\d*)(.*)", kind)[0]
        self.dtype = _LETTERS.get(letters, "bool") + bits + (rest and "_" + rest)
        elements = 1
        for side in self.shape:
            elements *= side
        self.size = elements * int(bits or 8) // 8


class Instruction:
    def __init__(self, name: str, shape: str, opcode: str, rest: str) -> None:
        self.name, self.opcode = name, opcode
        operands, _, attributes = rest.partition("), ")
        self.attributes = attributes.partition("backend_config=")[0]
        self.operands: list[str] = _OPERAND.findall(operands)
        self.number = int(rest.partition(")")[0]) if opcode == "parameter" else None
        self.values = [Value(*each) for each in _ARRAY.findall(shape)]
        self.called: list[str] = [name for each in _CALLED.findall(self.attributes) for name in _OPERAND.findall(each)]

    def attribute(self, name: str) -> str:
        found = re.search(name + r'=(?:"([^"]*)"|(\d+))', self.attributes)
        return (found[1] or found[2] or "") if found else ""


class Module:
    def __init__(self, text: str) -> None:
        self.computations: dict[str, list[Instruction]] = {}
        self.instructions: dict[str, Instruction] = {}  # their names are unique in the whole module
        self.entry, self.donated = "", set(aliases_in(text).values())
        self._tables: dict[str, dict[int, str]] = {}
        table: dict[int, str] = {}
        body: list[Instruction] = []
        for line in text.splitlines():
            if instruction := _INSTRUCTION.match(line):
                body.append(Instruction(*instruction.groups()))
                self.instructions[body[-1].name] = body[-1]
            elif line[:1].isdigit():
                number, _, entry = line.partition(" ")
                table[int(number)] = entry
            elif line.isalpha():
                table = self._tables[line] = {}
            elif computation := _COMPUTATION.match(line):
                body = self.computations[computation[2]] = []
                self.entry = computation[2] if computation[1] else self.entry

    def stack_of(self, instruction: Instruction) -> list[Frame]:
        """Innermost first."""
        if file := instruction.attribute("source_file"):
            return [(file, int(instruction.attribute("source_line") or 0), "")]
        number = int(instruction.attribute("stack_frame_id") or 0)
        stack: list[Frame] = []
        no_parent = self._fields("StackFrames", 1).get("parent_frame_id", 0)  # some versions print each one too high
        while (frame := self._fields("StackFrames", number)) and len(stack) < MOST_FRAMES:
            place = self._fields("FileLocations", frame["file_location_id"])
            file, function = (
                self._tables["FileNames"][place["file_name_id"]],
                self._tables["FunctionNames"][place["function_name_id"]],
            )
            stack.append((_unquoted(file), place["line"], _unquoted(function)))
            number = frame["parent_frame_id"] - no_parent
        return stack

    def _fields(self, table: str, number: int) -> dict[str, int]:
        return {name: int(value) for name, value in _OF_A_FRAME.findall(self._tables.get(table, {}).get(number, ""))}


def _unquoted(text: str) -> str:
    """XLA escapes a name's bytes as C does."""
    return text[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def aliases_in(text: str) -> dict[int, int]:
    """For each output that takes over a parameter's buffer, that parameter."""
    header = text[: text.find("\n")].partition("input_output_alias=")[2].partition("entry_computation_layout")[0]
    return {int(output or 0): int(parameter) for output, parameter in _ALIAS.findall(header)}
