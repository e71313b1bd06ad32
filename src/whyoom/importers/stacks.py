"""What snapshots and profiles share: call stacks turned into sites, and the recording around them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from whyoom.base.errors import WhyoomError
from whyoom.importers.source import STDIN
from whyoom.libraries.paths import guess_library
from whyoom.record.events import Event, Framework, Launch, Name, Notice, Site
from whyoom.record.reader import Events, Recording

MOST_FRAMES = 512  # Python frames of one stack, from the innermost
MOST_NAME = 1024  # characters; a longer path keeps its end
MOST_DEVICES = 256
MOST_FOLDERS = 64  # of libraries; a job has two or three


class Unreadable(Exception):
    """Its text completes a sentence that begins with the file's name."""

    def naming(self, path: Path) -> WhyoomError:
        return WhyoomError(f"{'the input' if path == STDIN else path} {self}")


class Frame(NamedTuple):
    file: str
    function: str
    line: int


def frame_of(file: str, function: str, line: int) -> Frame:
    """Windows takes forward slashes too, and with them a path reads the same wherever it is explained."""
    file, function = file[-MOST_NAME:].replace("\\", "/"), function[:MOST_NAME]
    return Frame(_encodable(file), _encodable(function), line if 0 <= line < 1 << 31 else 0)


def _encodable(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


class Sites:
    """The stacks of one device, as a tree."""

    def __init__(self) -> None:
        self._sites: dict[tuple[int, Frame], int] = {}

    def of(self, frames: Iterable[Frame]) -> int:
        """Innermost first."""
        site, sites = 0, self._sites
        for frame in reversed(list(frames)):
            site = sites.setdefault((site, frame), len(sites) + 1)
        return site

    def events(self) -> list[Event]:
        names: dict[str, int] = {}

        def name(text: str) -> int:
            return names.setdefault(text, len(names) + 1)

        sites = [
            Site(site, parent, name(frame.file), name(frame.function), frame.line)
            for (parent, frame), site in self._sites.items()
        ]
        files = {frame.file for _, frame in self._sites}
        folders = sorted({folder for file in files if (folder := guess_library(file))})
        return [
            *sites,
            *(Name(number, text) for text, number in names.items()),
            *(Framework("library", "", folder) for folder in folders[:MOST_FOLDERS]),
        ]


def recording_of(
    path: Path, kind: Literal["snapshot", "profile"], devices: list[list[Event]], notices: Iterable[str]
) -> Recording:
    images = [_gathered(events, number) for number, events in enumerate(devices)]
    launch = Launch(0.0, "", "", [], "", "", 0, imported=kind)
    return Recording(path, launch, _gathered(map(Notice, notices), 0), images, 0)


def _gathered(events: Iterable[Event], image: int) -> Events:
    gathered = Events(0, image)
    for event in events:
        gathered.by_type[type(event)].append(event)
    return gathered
