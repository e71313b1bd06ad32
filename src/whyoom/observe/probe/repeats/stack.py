"""The job's running frames, with their variables."""

from __future__ import annotations

import sys

from ....libraries.paths import OF_THE_PROBE, is_users
from .. import guest
from .scopes import Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType


class Frame:
    def __init__(self, code: CodeType, line: int, scope: Scope | None) -> None:
        """A library's has no scope."""
        self.code, self.line, self.scope = code, line, scope


def frames_of_the_job(libraries: tuple[str, ...]) -> list[Frame]:
    """Of this thread, the innermost first. PyTorch's own are left out, since none of them loops over steps.

    The variables are not from `f_locals`, which would keep their tensors alive.
    """
    variables = {id(code): dict(names) for code, _, names in reversed(guest.stacks())}
    torch = [folder for folder in libraries if folder.endswith("/torch/")]
    found = []
    frame: FrameType | None = sys._getframe()
    while frame:
        code, file = frame.f_code, frame.f_code.co_filename
        if is_users(file, libraries):
            found.append(Frame(code, frame.f_lineno, Scope(variables.get(id(code), {}), frame.f_globals)))
        elif OF_THE_PROBE not in file and not file.startswith((libraries[0], *torch)):
            found.append(Frame(code, frame.f_lineno, None))
        frame = frame.f_back
    return found
