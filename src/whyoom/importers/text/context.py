"""What the text around a message tells: the traceback, how far training had got, the frameworks, the machine."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from whyoom.importers.text.paste import Line, Paste, dense
from whyoom.record.signs import Sign
from whyoom.record.terms import is_users
from whyoom.units import KIB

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
_LIBRARY = re.compile(r"/lib/python2|/lib/(multiprocessing|runpy|threading|concurrent)|/bin/[^/.]+$|/torch/|^<frozen")
# By the innermost frame that tells. Each is sought in `file:function source`.
_DOING: dict[Doing, str] = {
    "optimizer": r"/optim/(?!lr_sch)\w+\.py:(?!__init__|load_state|zero_grad)|optim\w*\.step\(",
    "backward": r"\.py:(_engine_run_)?backward|\.backward\(",
    "checkpoint": r"/serialization\.py|:load_state_dict|torch\.load\(",
    "model": r"/module\.py:(_apply|to|cuda|convert)\b|:from_pretrained|:_?load_(pretrained_)?model"
    r"|/distributed\.py:__init__",
    "data": r"/utils/data/|/datasets/|:read_csv|:load_data|:__getitem__",
}
_PHASE: dict[Doing, str] = {
    "generation": r":(\w+\.)?generate\b",
    "evaluation": r":(\w+\.)?_?(run_)?(eval|valid|val\b|val_|test\b|test_(step|epoch|loop|model)|predict|infer)",
}
_NAMES = {
    "PyTorch": ("pytorch", "/torch/", "importtorch", "torch.cuda", "torch.distributed", "torch=="),
    "JAX": ("jaxlib", "importjax", "/jax/", "jax.numpy", "xlaruntimeerror", "jax==", "xla_python_client"),
    "TensorFlow": ("tensorflow", "keras"),
    "MXNet": ("mxnet",),
    "Theano": ("theano", "aesara", "pytensor", "pygpu"),
    "Julia": ("julia", "cuda.jl", "flux.jl"),
    "R": ("rscript", "sessioninfo()", "/exec/r"),
}


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    source: str | None

    @property
    def text(self) -> str:
        return f"{self.file}:{self.function} {self.source or ''}".replace("\\", "/")

    @property
    def is_users(self) -> bool:
        path = self.file.replace("\\", "/").lower()
        return bool(self.line) and is_users(path, ("<string>", "<stdin>")) and not _LIBRARY.search(path)


def progress_between(paste: Paste, first: int, last: int) -> int:
    """How many lines between two others tell of training."""
    lines = paste.lines[paste.index_of(first) + 1 : paste.index_of(last - 1) + 1]
    return sum(1 for line in lines if _PROGRESS.search(line.text[:300]))


@dataclass(frozen=True)
class Context:
    paste: Paste
    sign: Sign | None = None

    def says(self, *phrases: str) -> bool:
        return any(dense(phrase) in self.paste.dense for phrase in phrases)

    def count(self, phrase: str) -> int:
        return self.paste.dense.count(dense(phrase))

    @cached_property
    def frameworks(self) -> list[str]:
        named = {name for name, words in _NAMES.items() if self.says(*words)}
        if any(re.search(r"(?i)\b(jax|flax|trax)\b", line.text) for line in self.paste.lines[:MOST_LINES]):
            named.add("JAX")
        speaker = self.sign.speaker.replace("CUDA.jl", "Julia") if self.sign else None
        return [name for name in _NAMES if name in named or name == speaker]

    @cached_property
    def frames(self) -> list[Frame]:
        """Those of the message's own traceback, the outermost first."""
        if self.sign is None or not self.paste.lines:
            return []
        at = self.paste.index_of(self.sign.line)
        rank, writer = self.sign.rank, self.paste.lines[at].writer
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
        doings = (*_DOING.values(), *_PHASE.values())
        telling = [
            frame
            for frame in self.frames
            if frame.is_users or frame is self.frames[-1] or any(re.search(words, frame.text) for words in doings)
        ]
        return telling[:1] + telling[1:][1 - MOST_FRAMES_SHOWN :]

    @property
    def script(self) -> str | None:
        top = next((frame for frame in self.frames if frame.is_users), None)
        return re.split(r"[/\\]", top.file)[-1] if top and _is_top(top) and top.file.endswith(".py") else None

    @cached_property
    def doing(self) -> Doing | None:
        told = [frame.text for frame in self.frames]
        for table in (_DOING, _PHASE):
            for text in reversed(told):
                if doing := next((name for name, words in table.items() if re.search(words, text)), None):
                    by_checkpoint = doing == "model" and any(re.search(_DOING["checkpoint"], each) for each in told)
                    return "checkpoint" if by_checkpoint else doing
        return "forward" if any(frame.function.endswith("forward") for frame in self.frames) else None

    @property
    def in_a_notebook(self) -> bool:
        cells = ("<ipython-input", "Cell In", "ipykernel_")
        return not self.paste.numbered or any(cell in frame.file for frame in self.frames for cell in cells)

    @property
    def is_a_log(self) -> bool:
        lines = self.paste.lines
        if self.frameworks or self.says("error", "warning", "traceback", "memory", "cuda", "gpu"):
            return True
        return any(line.time or _PROGRESS.search(line.text[:300]) for line in lines)

    def passed_through(self, *functions: str) -> bool:
        return any(frame.function in functions for frame in self.frames)

    @cached_property
    def progress(self) -> int:
        """Lines that tell of training before the message."""
        return progress_between(self.paste, 0, self.sign.line) if self.sign else 0

    @cached_property
    def tasks(self) -> list[tuple[str, int, int]]:
        """From the kernel's table at a kill: each name, its count of processes and their summed RSS, largest first."""
        if self.sign is None or "oom_score_adj" not in self.paste.dense:
            return []
        sizes, counts = Counter[str](), Counter[str]()
        for line in self.paste.lines[max(0, self.paste.index_of(self.sign.line) - MOST_LINES) :]:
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
