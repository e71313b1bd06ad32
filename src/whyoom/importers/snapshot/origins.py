"""What a block's stack says of why it was made."""

import re
from enum import Enum, auto
from typing import Any, NamedTuple

from whyoom.importers.snapshot.contents import damaged
from whyoom.importers.stacks import MOST_FRAMES, Frame, Sites, frame_of
from whyoom.libraries.known import activities_of
from whyoom.libraries.library import Activity

MOST_MIXED_FRAMES = 2048  # with those of C++
LONG_STACK = 100  # a longer one is read only once, since a pickle can name it in every event at two bytes a time


class Kind(Enum):
    UNKNOWN = auto()  # no frames at all
    OTHER = auto()
    FORWARD = auto()
    BACKWARD = auto()
    OPTIMIZER = auto()
    STATE = auto()  # an optimizer's, for certain
    PARAMETER = auto()
    BUCKET = auto()  # of gradients
    INPUT = auto()
    WORKSPACE = auto()


class Origin(NamedTuple):
    kind: Kind
    frames: tuple[Frame, ...] = ()  # Python's, innermost first
    call: tuple[Frame, ...] = ()  # those outside the outermost call of a module


# The innermost frame that shows any of these decides.
_KINDS: dict[Activity, Kind] = {
    "weights": Kind.PARAMETER,
    "buckets": Kind.BUCKET,
    "state": Kind.STATE,
    "optimizer": Kind.OPTIMIZER,
    "backward": Kind.BACKWARD,
    "data": Kind.INPUT,
    "forward": Kind.FORWARD,
    "step": Kind.OTHER,
}
_WORKSPACE = re.compile("getNewWorkspace|getNewCUDABlasLtWorkspace|allocate_workspace|run_conv_plan")
_ENGINE, _COPY = "torch::autograd::Engine::", "at::native::_to_copy"
_NOWHERE = Origin(Kind.UNKNOWN)


class _Read(NamedTuple):
    frame: Frame | None  # if it is Python's
    kind: Kind | None


class Origins:
    """PyTorch shares one dictionary among all uses of a frame, so stacks are told apart by their frames' ids."""

    def __init__(self) -> None:
        self.sites = Sites()
        self.all = [_NOWHERE]
        self._by_ids: dict[tuple[int, ...], int] = {}
        self._long: dict[int, int] = {}
        self._numbers = {_NOWHERE: 0}
        self._frames: dict[tuple[str, str, int], _Read] = {}
        self._site_of: dict[int, int] = {}

    def number(self, frames: object) -> int:
        """Its place in `all`."""
        if not frames:
            return 0
        if not isinstance(frames, list):
            raise damaged("`frames` is not a list")
        if len(frames) <= LONG_STACK:
            return self._number(frames)
        if id(frames) not in self._long:
            self._long[id(frames)] = self._number(frames[:MOST_MIXED_FRAMES])
        return self._long[id(frames)]

    def _number(self, frames: list[Any]) -> int:
        ids = tuple(map(id, frames))
        if (number := self._by_ids.get(ids)) is None:
            origin = _origin([self._read(frame) for frame in frames])
            number = self._by_ids[ids] = self._numbers.setdefault(origin, len(self.all))
            if number == len(self.all):
                self.all.append(origin)
        return number

    def site(self, number: int) -> int:
        if number not in self._site_of:
            self._site_of[number] = self.sites.of(self.all[number].frames)
        return self._site_of[number]

    def _read(self, frame: Any) -> _Read:
        if not isinstance(frame, dict):
            raise damaged("a frame is not a dict")
        key = file, name, line = frame.get("filename", ""), frame.get("name", ""), frame.get("line", 0)
        if type(file) is not str or type(name) is not str or type(line) is not int:
            raise damaged("a frame has no proper file, name or line")
        if key not in self._frames:
            self._frames[key] = _read(frame_of(file, name, line))
        return self._frames[key]


def _read(frame: Frame) -> _Read:
    if frame.file.endswith(".py") or (frame.file.startswith("<") and frame.file.endswith(">")):
        shown = activities_of(frame.file, frame.function)
        return _Read(frame, next((_KINDS[activity] for activity in shown if activity in _KINDS), None))
    if _WORKSPACE.search(frame.function):
        return _Read(None, Kind.WORKSPACE)
    return _Read(None, Kind.BACKWARD if _ENGINE in frame.function else Kind.INPUT if _COPY in frame.function else None)


def _origin(stack: list[_Read]) -> Origin:
    frames = tuple(each.frame for each in stack if each.frame)[:MOST_FRAMES]
    native = {each.kind for each in stack if not each.frame}
    kinds = [each.kind for each in stack if each.frame and each.kind]
    if Kind.WORKSPACE in native:
        return Origin(Kind.WORKSPACE, frames)
    if Kind.BACKWARD in native or (kinds[:1] == [Kind.FORWARD] and Kind.BACKWARD in kinds):  # or recomputed in it
        return Origin(Kind.BACKWARD, frames)
    kind = kinds[0] if kinds else Kind.OTHER if frames else Kind.UNKNOWN
    if kind is Kind.FORWARD:
        python = [each for each in stack if each.frame]
        outermost = max(depth for depth, each in enumerate(python) if each.kind is Kind.FORWARD)
        return Origin(kind, frames, frames[outermost + 1 :])
    return Origin(Kind.INPUT if kind is Kind.OTHER and Kind.INPUT in native else kind, frames)
