"""Which arrays are alive inside a compiled program at its fullest.

XLA gives only their sum, and lays them out in one block. So their lives are followed through its schedule here.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .hlo import Instruction, Module, Value

_UPDATES = {"dynamic-update-slice", "scatter"}  # in place
_PASSING = {"bitcast", "tuple", "while", "opt-barrier", "add-dependency", *_UPDATES}  # their operands' arrays
_NOT_TEMPORARY = {"parameter", "constant"}
_WITH_A_BODY = {"while", "conditional", "call"}
MOST_DEPTH = 16


class Life:
    def __init__(self, value: Value, maker: Instruction, position: int) -> None:
        self.value, self.maker = value, maker
        self.users: list[Instruction] = []
        self.fillers: list[Instruction] = []  # if a loop writes one slice of it in each round, as `scan` does
        self.first = self.last = position
        self.is_result = False  # then it lies in an output's buffer, or in its caller's

    @property
    def role(self) -> str:
        """JAX names the operations of a derivative after the transformations that made them."""
        names = [name for each in (self.maker, *self.users) if (name := each.attribute("op_name"))]
        if names and "transpose(" in names[0]:
            return "backward"
        return "saved" if any("transpose(" in name for name in names) and "jvp(" in names[0] else "other"


def at_the_fullest(module: Module, computation: str = "", depth: int = 0) -> list[Life]:
    instructions = module.computations.get(computation or module.entry, [])
    lives = [life for life in _lives(module, instructions) if not life.is_result]
    changes = [0] * (len(instructions) + 1)
    for life in lives:
        changes[life.first] += life.value.size
        changes[life.last + 1] -= life.value.size
    live, most, fullest = 0, 0, 0
    within_it: list[Life] = []
    for position, instruction in enumerate(instructions):
        live += changes[position]
        bodies = instruction.called if instruction.opcode in _WITH_A_BODY and depth < MOST_DEPTH else []
        inside = max([at_the_fullest(module, name, depth + 1) for name in bodies], key=size_of, default=[])
        if live + size_of(inside) > most:
            most, fullest, within_it = live + size_of(inside), position, inside
    return [life for life in lives if life.first <= fullest <= life.last] + within_it


def size_of(lives: list[Life]) -> int:
    return sum([life.value.size for life in lives])


def _lives(module: Module, instructions: list[Instruction]) -> list[Life]:
    lives: list[Life] = []
    given: dict[str, list[Life | None]] = {}  # by each instruction; None stands for an array of the caller's
    is_entry = instructions is module.computations.get(module.entry)
    for position, instruction in enumerate(instructions):
        taken = [life for name in instruction.operands for life in given.get(name, [])]
        if instruction.opcode == "get-tuple-element":
            index = int(instruction.attribute("index"))
            taken = given[instruction.name] = taken[index : index + 1]
        elif instruction.opcode in _NOT_TEMPORARY or (is_entry and _copies_a_donation(module, instruction)):
            given[instruction.name] = [None] * len(instruction.values)
        elif instruction.opcode in _PASSING:
            given[instruction.name] = taken[: len(instruction.values)]
        elif instruction.opcode.endswith("-start"):  # its results count from its end
            given[instruction.name] = taken
        else:
            given[instruction.name] = own = _made_by(module, instruction, position, taken)
            lives += [life for life in own if life and life.first == position]
        for life in filter(None, taken):
            life.last = position
            life.users.append(instruction)
        if instruction.opcode == "while":
            _note_fillers(module, instruction, taken)
    for life in filter(None, given[instructions[-1].name] if instructions else []):
        life.is_result = True
    return lives


def _copies_a_donation(module: Module, instruction: Instruction) -> bool:
    """XLA gives such a copy the donated buffer itself."""
    return instruction.opcode == "copy" and module.instructions[instruction.operands[0]].number in module.donated


def _made_by(module: Module, instruction: Instruction, position: int, taken: list[Life | None]) -> list[Life | None]:
    doer = _doer(module, instruction)
    updated, unclaimed = _updated_by(module, doer), list(filter(None, taken))
    results: list[Life | None] = []
    for number, value in enumerate(instruction.values):
        if number in updated:
            same = next((life for life in unclaimed if life.value.size == value.size), None)
            unclaimed = [life for life in unclaimed if life is not same]
            results.append(same)
        else:
            results.append(Life(value, doer, position))
    return results


def _doer(module: Module, instruction: Instruction) -> Instruction:
    """The one that does the work, behind a change of shape or the end of an asynchronous one."""
    while instruction.operands and (instruction.opcode == "bitcast" or instruction.opcode.endswith("-done")):
        instruction = module.instructions[instruction.operands[0]]
    return instruction


def _updated_by(module: Module, instruction: Instruction) -> set[int]:
    """Which of its results are operands that it updates in place."""
    if not (instruction.opcode.startswith("fusion") and instruction.called):
        accumulates = "output_to_operand_aliasing={{0}" in instruction.attributes  # as a product into a sum
        return {0} if instruction.opcode in _UPDATES or accumulates else set()
    root = module.computations[instruction.called[0]][-1]
    ends = [module.instructions[name] for name in root.operands] if root.opcode == "tuple" else [root]
    return {number for number, each in enumerate(ends) if _doer(module, each).opcode in _UPDATES}


def _note_fillers(module: Module, loop: Instruction, carried: list[Life | None]) -> None:
    root = module.computations[loop.called[0]][-1]
    for life, name in zip(carried, root.operands if root.opcode == "tuple" else ()):
        writer = _doer(module, module.instructions[name])
        if life and life.value.shape and not life.fillers and _updated_by(module, writer):
            inside = module.computations[writer.called[0]] if writer.called else []
            life.fillers = [writer, *inside, *(_doer(module, module.instructions[each]) for each in writer.operands)]
