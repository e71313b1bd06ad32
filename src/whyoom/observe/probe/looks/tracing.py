"""Brief line traces, one at a time. A debugger or coverage that is tracing goes first."""

from __future__ import annotations

import sys

from ....libraries.paths import is_users
from .. import guest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType

    from ..context import Context

    Lines = tuple[tuple[CodeType, int], ...]

MOST_TRACES = 8  # of stores; tracing halves the speed of Python code while it lasts
_ANY_LINE = 0


class Tracing:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._watched: list[Lines] = []
        self.is_watching = False
        self._hits = 0

    def await_next_statement(self) -> bool:
        """Has the rise callback called at the user's next statement, when the present one has stored its result."""
        users = [code for code, _, _ in guest.stacks() if is_users(code.co_filename, self._context.libraries)]
        statements = [code for code in users if code.co_name == "<module>" or not code.co_name.startswith("<")]
        return bool(statements) and self._start(tuple([(code, _ANY_LINE) for code in statements]))

    def watch(self, lines: Lines) -> None:
        """Those of them that run are recorded by `collect`."""
        if lines not in self._watched and len(self._watched) < MOST_TRACES and self._start(lines):
            self._watched.append(lines)
            self.is_watching, self._hits = True, 0

    def collect(self) -> None:
        if not self.is_watching:
            return
        hits, self.is_watching = guest.traced_lines()
        if hits != self._hits:
            self._hits = hits
            lines = [(code.co_filename, line) for bit, (code, line) in enumerate(self._watched[-1]) if hits >> bit & 1]
            self._context.write({"type": "traced", "lines": lines}, "head")

    def _start(self, lines: Lines) -> bool:
        self.collect()
        if self.is_watching or sys.gettrace() is not None:
            return False
        return guest.trace_lines(lines, tuple([code for code, _, _ in guest.stacks()]))
