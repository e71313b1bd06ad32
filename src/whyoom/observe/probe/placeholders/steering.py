"""Notes the lines at which a placeholder decided a branch, a shape or a count, and those at which a kernel raised."""

from __future__ import annotations

import dis
import sys

from .. import errors, guest
from . import FINITE, GUESSED
from .waiting import Waiting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

    from ..context import Context
    from ..steps.progress import Progress

MOST_NOTED = 256
BRANCH, SHAPE, COUNT = "branch", "shape", "count"
_TALLY = "tally"  # printed, averaged or added up, which steers nothing
_CHECK = "check"  # a branch that only raises an error

_OWN_FOLDERS = tuple([__file__.rsplit("/", 2)[0] + name for name in ("/placeholders/", "/values/", "/xla/")])
_TALLIES = ("FORMAT_", "CONVERT_VALUE", "INPLACE_ADD", "BINARY_TRUE_DIVIDE", "BINARY_OP +=", "BINARY_OP /")
_ENDS = ("POP_TOP", "STORE_", "RETURN_", "YIELD_", "LIST_APPEND", "MAP_ADD")


class Steering:
    def __init__(self, context: Context, progress: Progress) -> None:
        self._context, self._progress, self._waiting = context, progress, Waiting()
        self._uses: dict[tuple[CodeType, int, bool], str | None] = {}
        self._noted: set[tuple[int, str, bool]] = set()
        self._errors: set[str] = set()
        self.has_lost_indices = False

    def note_error(self, operator: str, error: BaseException) -> None:
        guest.quietly(self._write_error, (operator, error))

    def note_shape(self, doubt: int, is_lost: bool = False) -> None:
        if _jobs_frame():
            guest.quietly(self._write, (SHAPE, doubt == FINITE, is_lost))

    def unless_awaited(self, doubt: int, guess: object) -> object:
        frame = _jobs_frame()
        if doubt != GUESSED or frame is None or self._uses.get((frame.f_code, frame.f_lasti, True)) in (_CHECK, _TALLY):
            return guess
        return self._waiting.answer(frame, self._progress.tick, guess)

    def note_read(self, doubt: int, kind: type | None, is_lost: bool) -> None:
        """A loss that is only logged steers nothing, so what matters is where the number goes next.

        Without a `kind` it is a whole tensor, which may be tested for much besides its values.
        """
        frame = _jobs_frame()
        if frame is None:
            return
        place = frame.f_code, frame.f_lasti, kind is not None
        if place not in self._uses:
            self._uses[place] = _use_at(*place)
        use = self._uses[place]
        how = BRANCH if use in (BRANCH, _CHECK) or kind is bool else COUNT if kind is int and use != _TALLY else None
        if is_lost and kind is None:
            how = COUNT  # the host may read any size from it, unseen
        if how:
            guest.quietly(self._write, (how, doubt == FINITE or use == _CHECK, is_lost))

    def _write(self, steered: tuple[str, bool, bool]) -> None:
        (how, is_a_check, is_lost), site = steered, guest.site_here()
        if site and (site, how, is_lost) not in self._noted and (is_lost or len(self._noted) < MOST_NOTED):
            self._noted.add((site, how, is_lost))
            guest.publish_site(site)
            event = {"type": "steered", "site": site, "how": how, "check": is_a_check, "lost": is_lost}
            self._context.write(event, "head")

    def _write_error(self, facts: tuple[str, BaseException]) -> None:
        operator, raised = facts[0], errors.describe(facts[1])[0]
        if f"{operator} {raised}" not in self._errors and len(self._errors) < MOST_NOTED:
            self._errors.add(f"{operator} {raised}")
            site = guest.site_here()
            guest.publish_site(site)
            self._context.write({"type": "kernelerror", "operator": operator, "site": site, "raised": raised}, "head")


def _jobs_frame() -> FrameType | None:
    """None on a thread without Python, and while a tensor is being printed."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(_OWN_FOLDERS):
        frame = frame.f_back
    if frame and (frame.f_code.co_name == "__format__" or frame.f_code.co_filename.endswith("/_tensor_str.py")):
        return None
    return frame


def _use_at(code: CodeType, offset: int, through_a_variable: bool) -> str | None:
    """What becomes of the result of the instruction at `offset`."""
    # `if tensor:` reads it in the jump itself.
    later = [each for each in dis.get_instructions(code) if each.offset >= offset + ("JUMP" not in each.opname)]
    use, variable = _follow(later)
    for index, instruction in enumerate(later if variable and through_a_variable and not use else ()):
        if _loads(instruction, variable) and (then := _follow(later[index + 1 :])[0]) in (BRANCH, _CHECK):
            return then
    return use


def _follow(instructions: list[dis.Instruction]) -> tuple[str | None, object]:
    """Follows the value on top of the stack to its use, or to the variable that takes it."""
    above = 0
    for index, each in enumerate(instructions):
        if each.opname == "IS_OP" or each.opname.endswith("_NONE"):
            return None, None
        if "JUMP" in each.opname and "IF" in each.opname:
            return None if above else _CHECK if _raises(instructions[index + 1 :]) else BRANCH, None
        if each.opname.startswith(_ENDS):
            return None, each.argval if each.opname.startswith("STORE_") else None
        above += dis.stack_effect(each.opcode, each.arg if each.opcode >= dis.HAVE_ARGUMENT else None)
        if above <= 0 and f"{each.opname} {each.argrepr}".startswith(_TALLIES) and each.argrepr != "//":
            return _TALLY, None
        above = max(above, 0)
    return None, None


def _raises(instructions: list[dis.Instruction]) -> bool:
    ends = (
        each.opname for each in instructions if "JUMP" in each.opname or each.opname.startswith(("RAISE", "RETURN"))
    )
    return next(ends, "").startswith("RAISE")


def _loads(instruction: dis.Instruction, variable: object) -> bool:
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    return instruction.opname.startswith("LOAD_") and "CONST" not in instruction.opname and variable in names
