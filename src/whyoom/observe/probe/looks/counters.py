"""Which lines have run, read from the counters by which Python 3.11 and later choose what to optimise.

A line trace would tell too, but it slows the job, and cannot be used in code that would notice it.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

_CACHE = 0  # in `co_code`, this stands in each word that belongs to the instruction before it
_WORD = 2


def lines_that_ran(code: CodeType) -> set[int]:
    """Lines that have run often are all there, unless they neither call, compute nor look anything up."""
    if sys.version_info < (3, 11):
        return set()
    plain = code.co_code
    used, unused = (each._co_code_adaptive for each in (code, code.replace()))  # type: ignore[attr-defined]
    caches = [offset for offset in range(0, len(plain), _WORD) if plain[offset] == _CACHE]
    # After a trace, a jump's counter starts anew from the value that other counters start from.
    starting_values = {unused[offset : offset + _WORD] for offset in caches}
    moved = {offset for offset in caches if used[offset : offset + _WORD] not in starting_values}
    return {line for start, end, line in code.co_lines() if line and not moved.isdisjoint(range(start, end))}
