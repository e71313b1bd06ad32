"""Ends a `while` loop that waits for a value, which a placeholder would keep from ever coming."""

from __future__ import annotations

import dis
import functools

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

MOST_ROUNDS = 16  # more than rejection sampling takes
HUGE = 1 << 30


class Waiting:
    def __init__(self) -> None:
        self._rounds: dict[tuple[CodeType, int], int] = {}
        self._tick = 0

    def answer(self, frame: FrameType, tick: int, guess: object) -> object:
        """Now and then another than the guess. A loop that calls a model is at work, and is left alone."""
        place = frame.f_code, frame.f_lasti
        if not _is_in_a_while(*place):
            return guess
        if tick != self._tick:
            self._rounds, self._tick = {}, tick
        rounds = self._rounds[place] = self._rounds.get(place, 0) + 1
        if rounds % MOST_ROUNDS:
            return guess
        if type(guess) is bool:
            return not guess
        if type(guess) is int:  # a count of what is left
            return 0 if guess else 1
        return 0.0 if rounds // MOST_ROUNDS % 2 else float(HUGE)


@functools.lru_cache(maxsize=1024)
def _is_in_a_while(code: CodeType, offset: int) -> bool:
    """Whether the innermost loop around that instruction is one."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    jumps = [each for each in instructions if each.opcode in dis.hasjrel or each.opcode in dis.hasjabs]
    starts = [each.argval for each in jumps if each.argval <= offset <= each.offset]
    if not starts:
        return False
    return next(each for each in instructions if each.offset >= max(starts)).opname != "FOR_ITER"
