"""What the text around a message tells: the traceback, how far training had got, the frameworks, the machine."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from whyoom.base.units import KIB
from whyoom.importers.text.paste import Line, Paste, dense
from whyoom.libraries.known import JAX, LIBRARIES, activities_of
from whyoom.libraries.library import Activity, Library
from whyoom.libraries.paths import guess_library, is_users
from whyoom.record.messages import Message

MOST_LINES = 600  # of a traceback
MOST_FRAMES_SHOWN = 12
NEXT_TO = 12  # lines between a message and its traceback, or between two frames
PAGE = 4 * KIB

Doing = Literal["backward", "optimizer", "evaluation", "generation", "checkpoint", "model", "data", "forward"]

_FRAME = re.compile(
    r'File "(?P<a_file>[^"]+)", line (?P<a_line>\d{1,9})(?:, in (?P<a_function>\S+))?'
    r"|(?:File )?(?P<b_file>\S+\.py):(?P<b_line>\d{1,9}),? in (?P<b_function>[\w.<>]+)"
    r"|(?P<c_file>\S+\.py|<ipython-input\S+>) in (?P<c_function>[\w.<>]+)"
    r"|(?P<d_file>Cell In ?\[\d+\]), line (?P<d_line>\d{1,9})(?:, in (?P<d_function>\w+))?"
)
_POINTED = re.compile(r"(?:-+>|❱) *(\d{1,9}) [ │]*(.*)")
_PROGRESS = re.compile(r"(?i)\b(epoch|step|iter|iteration|loss)\b\W{0,4}\d|\d(it/s|s/it)")
_TASK = re.compile(r"\[ *\d+\] +\d+ +\d+ +\d+ +(\d{1,12})(?: +-?\d+){3,8} +(\S.*)")
_LAUNCHER = re.compile(r"/bin/[^/.]+$")  # as pip installs them

# The innermost frame that shows one of the first decides, or else one of the second.
_WORK: dict[Activity, Doing] = {
    "state": "optimizer",
    "optimizer": "optimizer",
    "backward": "backward",
    "checkpoint": "checkpoint",
    "weights": "model",
    "data": "data",
}
_PHASES: dict[Activity, Doing] = {"generation": "generation", "evaluation": "evaluation"}


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    source: str | None

    @property
    def activities(self) -> list[Activity]:
        return list(activities_of(self.file.replace("\\", "/"), self.function, self.source or ""))

    @property
    def is_users(self) -> bool:
        path = self.file.replace("\\", "/").lower()
        is_a_librarys = guess_library(path) or _LAUNCHER.search(path) or not is_users(path, ("<string>", "<stdin>"))
        return bool(self.line) and not is_a_librarys


def progress_between(paste: Paste, first: int, last: int) -> int:
    """How many lines between two others tell of training."""
    lines = paste.lines[paste.index_of(first) + 1 : paste.index_of(last - 1) + 1]
    return sum(1 for line in lines if _PROGRESS.search(line.text[:300]))


@dataclass(frozen=True)
class Context:
    paste: Paste
    message: Message | None = None

    def says(self, *phrases: str) -> bool:
        return any(dense(phrase) in self.paste.dense for phrase in phrases)

    def count(self, phrase: str) -> int:
        return self.paste.dense.count(dense(phrase))

    @cached_property
    def libraries(self) -> list[Library]:
        named = {library.name for library in LIBRARIES if self.says(*library.cues)}
        if any(re.search(r"(?i)\b(jax|flax|trax)\b", line.text) for line in self.paste.lines[:MOST_LINES]):
            named.add(JAX.name)
        if self.message:
            named.add(self.message.speaker)
        return [library for library in LIBRARIES if library.name in named]

    @cached_property
    def frames(self) -> list[Frame]:
        """Those of the message's own traceback, the outermost first."""
        if self.message is None or not self.paste.lines:
            return []
        at = self.paste.index_of(self.message.line)
        rank, writer = self.message.rank, self.paste.lines[at].writer
        earlier, later = (
            [line for line in lines if line.rank == rank and writer in ("", line.writer)][:MOST_LINES]
            for lines in (self.paste.lines[at::-1], self.paste.lines[at:])
        )
        if found := _frames(_traceback(earlier)[::-1]):
            return found
        found = _frames(_traceback(later[1:], through_title=True))
        return found[::-1] if self.says("Exception has occurred") and found[-1:] and _is_top(found[-1]) else found

    @property
    def place(self) -> Frame | None:
        return next((frame for frame in reversed(self.frames) if frame.is_users), None)

    @property
    def telling_frames(self) -> list[Frame]:
        """The user's, the innermost, and any that shows what was being done. Of many, the outermost and the last."""
        telling = [
            frame
            for frame in self.frames
            if frame.is_users or frame is self.frames[-1] or {*_WORK, *_PHASES} & {*frame.activities}
        ]
        return telling[:1] + telling[1:][1 - MOST_FRAMES_SHOWN :]

    @property
    def script(self) -> str | None:
        top = next((frame for frame in self.frames if frame.is_users), None)
        return re.split(r"[/\\]", top.file)[-1] if top and _is_top(top) and top.file.endswith(".py") else None

    @cached_property
    def doing(self) -> Doing | None:
        shown = [activity for frame in reversed(self.frames) for activity in frame.activities]
        for table in (_WORK, _PHASES):
            if activity := next(filter(table.__contains__, shown), None):
                is_restoring = activity in ("weights", "state") and "checkpoint" in shown
                return "checkpoint" if is_restoring else table[activity]
        return "forward" if any(frame.function.endswith("forward") for frame in self.frames) else None

    @property
    def in_a_notebook(self) -> bool:
        cells = ("<ipython-input", "Cell In", "ipykernel_")
        return not self.paste.numbered or any(cell in frame.file for frame in self.frames for cell in cells)

    @property
    def is_a_log(self) -> bool:
        lines = self.paste.lines
        if self.libraries or self.says("error", "warning", "traceback", "memory", "cuda", "gpu"):
            return True
        return any(line.time or _PROGRESS.search(line.text[:300]) for line in lines)

    def passed_through(self, *functions: str) -> bool:
        return any(frame.function in functions for frame in self.frames)

    @cached_property
    def progress(self) -> int:
        """Lines that tell of training before the message."""
        return progress_between(self.paste, 0, self.message.line) if self.message else 0

    @cached_property
    def tasks(self) -> list[tuple[str, int, int]]:
        """From the kernel's table at a kill: each name, its count of processes and their summed RSS, largest first."""
        if self.message is None or "oom_score_adj" not in self.paste.dense:
            return []
        sizes, counts = Counter[str](), Counter[str]()
        for line in self.paste.lines[max(0, self.paste.index_of(self.message.line) - MOST_LINES) :]:
            if found := _TASK.search(line.text[:200]):
                sizes[found[2]] += int(found[1]) * PAGE
                counts[found[2]] += 1
            elif sizes and "kill" in line.text.lower():
                break
        return [(name, counts[name], size) for name, size in sizes.most_common()]


def _is_top(frame: Frame) -> bool:
    return frame.function == "<module>"


def _traceback(lines: list[Line], through_title: bool = False) -> list[Line]:
    """From a message outwards, for as long as frames keep coming."""
    last = -1
    for position, line in enumerate(lines):
        if position - last > NEXT_TO * (1 if last < 0 else 2):
            break
        if _FRAME.match(line.text[:1000]):
            last = position
        elif "Traceback (most recent" in line.text and (last >= 0 or not through_title):
            break
    return lines[: last + 1 + through_title] if last >= 0 else []


def _frames(lines: list[Line]) -> list[Frame]:
    frames: list[Frame] = []
    awaits_source = False
    for line in lines:
        if found := _FRAME.match(line.text[:1000]):
            parts = {name[2:]: text for name, text in found.groupdict().items() if text}
            frames.append(Frame(parts["file"], int(parts.get("line", 0)), parts.get("function", ""), None))
            awaits_source = found["a_file"] is not None
        elif frames and (pointed := _POINTED.match(line.text)):
            frames[-1] = frames[-1]._replace(line=int(pointed[1]), source=pointed[2][:200])
        elif awaits_source:
            awaits_source = False
            if not re.match(r"[\w.]*(Error|Exception|Warning)\b", line.text):
                frames[-1] = frames[-1]._replace(source=line.text[:200])
    return frames
