"""Reads a recording back, whole or as far as it got."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_command
from whyoom.record import upgrade
from whyoom.record.events import AnyEvent, Cells, Event, Header, Launch, Loader, Look, Name, Program, Store, Traced
from whyoom.record.terms import FORMAT, cell_name

JOURNAL_FILE = re.compile(r"(?P<pid>\d+)-(?P<image>\d+)\.(?P<writer>\w+)\.(head|peak[01]|tail[01])\.jsonl")
SUPERVISOR_HEAD = "*.supervisor.head.jsonl"
NEED, LEAN, SHORTER = "need", "lean", "shorter"  # folders in a run

E = TypeVar("E", bound=Event)
_decode = msgspec.json.Decoder(AnyEvent).decode


@dataclass
class Events:
    """What was recorded about one program image, or by the supervisor."""

    pid: int = 0
    image: int = 0
    by_type: dict[type[Event], list[Event]] = field(default_factory=lambda: defaultdict(list))

    def all(self, kind: type[E]) -> list[E]:
        """In order of time, for events that have one."""
        found = [event for event in self.by_type.get(kind, ()) if isinstance(event, kind)]
        return sorted(found, key=lambda event: getattr(event, "time", 0))

    def last(self, kind: type[E]) -> E | None:
        return next(reversed(self.all(kind)), None)


@dataclass
class Recording:
    path: Path
    launch: Launch
    supervisor: Events
    images: list[Events]
    damaged_lines: int
    need: "Recording | None" = None  # of the same job on a virtual card that refuses nothing
    lean: "Recording | None" = None  # and on the first card again, without convolutions' workspaces
    # And with less to generate, by the limit that each was given: `prompts=N` or `tokens=N`.
    shorter: "dict[str, Recording]" = field(default_factory=dict)
    cut_off_by: str | None = None  # the error that stopped it, which only its writer knows


class NoRecording(WhyoomError):
    pass


def runs_in(path: Path) -> list[Path]:
    """The runs at or below `path`, oldest first. It may be a run, a recording or a folder of them."""
    try:
        if path.is_file() and JOURNAL_FILE.fullmatch(path.name):
            path = path.parent
        if not path.is_dir():
            raise WhyoomError(
                f"{path} {'is not a recording, which is a folder' if path.exists() else 'does not exist'}"
            )
        for depth in range(3):
            if heads := list(path.glob("*/" * depth + SUPERVISOR_HEAD)):
                return sorted({head.parent for head in heads}, key=lambda run: run.name)
    except OSError as error:
        raise WhyoomError(f"cannot read {path}: {error.strerror}") from None
    raise NoRecording(f"{path} holds no recording")


def read(run: Path, only: tuple[type[Event], ...] = (), stream: str = "*") -> Recording:
    """With `only`, other events are not even decoded; with `stream`, other files are not opened."""
    kinds: tuple[type[Event], ...] = (Launch, *only)
    starts = tuple(f'{{"type":"{kind.__name__.lower()}"'.encode() for kind in kinds) if only else (b"",)
    supervisor, damaged = Events(), 0
    images: dict[tuple[int, int], Events] = {}
    for file in sorted(run.glob(f"*.{stream}.jsonl")):
        if name := JOURNAL_FILE.fullmatch(file.name):
            key = int(name["pid"]), int(name["image"])
            into = supervisor if name["writer"] == "supervisor" else images.setdefault(key, Events(*key))
            damaged += _read_file(file, into, starts)
    launch = supervisor.last(Launch)
    if launch is None:
        raise WhyoomError(f"the recording in {run} is damaged: its start is missing")
    launch.command = redact_command(launch.command)  # an earlier release knew fewer names for a secret
    for events in images.values():
        for look in events.all(Look):
            for holding in look.holdings:
                upgrade.name_holder(holding)
    cells = [item for events in images.values() for each in events.all(Cells) for item in each.numbers.items()]
    names = {file: cell_name(number) for file, number in cells}
    for events in images.values() if launch.copied_to or names else ():
        _rename_files(events, lambda file: names.get(file) or file.removeprefix(launch.copied_to or ""))
    need, lean = (
        next((read(head.parent, only, stream) for head in (run / folder).glob(f"*/{SUPERVISOR_HEAD}")), None)
        for folder in (NEED, LEAN)
    )
    heads = (run / SHORTER).glob(f"*/*/{SUPERVISOR_HEAD}")
    shorter = {head.parent.parent.name: read(head.parent, only, stream) for head in heads}
    return Recording(run, launch, supervisor, list(images.values()), damaged, need, lean, shorter)


def _rename_files(events: Events, original: Callable[[str], str]) -> None:
    """The lines to change are in the user's own files and cells, though the job ran copies of them."""

    def originals(stores: list[Store]) -> list[Store]:
        return [Store(original(store.file), store.line, store.verb) for store in stores]

    for name in events.all(Name):
        name.text = original(name.text)
    for kind in (kind for program in events.all(Program) for kind in program.largest):
        kind.stack = [(original(file), line, function) for file, line, function in kind.stack]
    for traced in events.all(Traced):
        traced.lines = [(original(file), line) for file, line in traced.lines]
    for holding in (holding for look in events.all(Look) for holding in look.holdings):
        holding.stores = originals(holding.stores)
    listing: list[Loader | Look] = [*events.all(Loader), *events.all(Look)]
    for collection in (collection for each in listing for collection in each.collections):
        collection.stores = originals(collection.stores)


def _read_file(file: Path, into: Events, starts: tuple[bytes, ...]) -> int:
    """Returns how many lines were damaged. A last line cut short by a kill is expected, and no damage."""
    try:
        *lines, unfinished = file.read_bytes().removeprefix(b"\xef\xbb\xbf").split(b"\n")
    except OSError as error:
        raise WhyoomError(f"cannot read {file}: {error.strerror}") from None
    damaged = 0
    for line in (line for line in (*lines, unfinished) if line.startswith(starts) and line.strip()):
        try:
            event = _decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            damaged += line is not unfinished
            continue
        if isinstance(event, Header) and event.format > FORMAT:
            raise WhyoomError(f"{file.parent} has record format {event.format}; upgrade whyoom to read it")
        if event.is_coherent:
            into.by_type[type(event)].append(event)
        else:
            damaged += 1
    return damaged
