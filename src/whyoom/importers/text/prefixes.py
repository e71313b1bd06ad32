"""What launchers, loggers and log collectors put before each line.

The common prefixes are known by their form. Any other is learned from the text itself.
"""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

MOST_PIECES = 8  # on one line
LONGEST = 300  # characters of a learned prefix
MOST_LEARNED, MOST_LABELS = 8, 256
LEAST_LABELLED_LINES, LEAST_LABELLED_SHARE = 3, 0.9  # compose adds a few lines of its own, without a label

_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
_LEVEL = r"(?-i:TRACE|DEBUG|INFO|SUCCESS|WARN|WARNING|ERROR|CRITICAL|FATAL)"
_KNOWN_PIECES = {
    "a quotation, rich's box, a comment, pytest": r"[>│\ufffd]|#(?=\s)|E(?=\s{2})",
    "torchrun": r"\[(?:rank|default)[\s:=]?(?P<rank>\d{1,6})\]:?",
    "mpirun": r"\[(?:\d{1,4},)?(?P<mpi>\d{1,6})\]<std\w{3}>:",
    "srun --label": r"(?P<task>\d{1,4}):(?=\s)",
    "Ray": r"\([\w.]{0,60}\s?(?:rank=(?P<worker>\d{1,6})\s)?pid=(?P<ray>\d+)[^)]{0,60}\)",
    "a date and time": (
        rf"\[?(?P<time>\d{{4}}-\d\d-\d\d[T ]{_CLOCK})(?:Z|[+-]\d\d:?\d\d)?\]?:?"
        r"(?: std\w{3} [FP]\b)?"  # a container runtime's file
        r"(?: (?P<stream>\S{0,200}algo-\d+-\w+))?"  # SageMaker
    ),
    "a time alone": rf"\[{_CLOCK}\]|{_CLOCK}(?=\s)",
    "dmesg": r"\[\s*\d{1,9}\.\d{6}\]|\[\w{3} \w{3}\s+\d+ [\d:]{8} \d{4}\]",
    "syslog's date, in any language": rf"\S{{2,9}}\s+\d{{1,2}} {_CLOCK}(?= \S+ \S+:(?:\s|$))",
    "syslog's host and program": r"(?P<program>[\w.-]{1,64} (?:kernel|[\w.@-]{1,64}\[\d{1,8}\])):(?=\s|$)",
    "kubectl --prefix": r"\[(?P<pod>pod/[\w./-]{1,300})\]",
    "compose": r"(?P<service>[\w.-]{1,40}[-_]\d{1,2})\s+\|(?=\s|$)",
    "loguru, and formats like it": rf"\|\s*{_LEVEL}\s*\|(?:\s[\w.:<>]{{1,200}}\s[|-](?=\s|$))?",
    "logging, as its cookbook has it": rf"- [\w.]{{1,100}} - {_LEVEL} -(?=\s|$)",
    "vLLM": rf"{_LEVEL} \d\d-\d\d {_CLOCK} \[?[\w./]{{1,100}}:\d{{1,6}}\]",
}
_KNOWN = re.compile(rf"\s{{0,200}}(?:{'|'.join(_KNOWN_PIECES.values())})", re.IGNORECASE)
_RANKS = ("rank", "mpi", "task", "worker")
_WRITERS = ("ray", "stream", "program", "pod", "service")

_FRAME = re.compile(r'\sFile "[^"]+", line \d+')
_AFTER_A_LABEL = r"(?::|\s+\|)(?=\s|$)"
_LABEL = re.compile(rf"\s*(?P<name>[\w.-]{{1,64}}){_AFTER_A_LABEL}")
_NO_LABEL = re.compile(r"(?i)error|exception|warning|^(epoch|step|iter|iteration|loss)$")


class Split(NamedTuple):
    prefix: str
    rest: str
    rank: int | None = None
    time: str = ""
    writer: str = ""  # the pod, service, host or process, where several share a log


def split_all(lines: list[str]) -> list[Split]:
    splits = [_without_known(Split("", line)) for line in lines]
    for learn in (_labels, _before_frames):
        if learned := learn([split.rest for split in splits]):
            splits = [_without_learned(split, learned) for split in splits]
    return splits


def _without_known(split: Split) -> Split:
    prefix, rest, rank, time, writer = split
    for _ in range(MOST_PIECES):
        piece = _KNOWN.match(rest)
        if piece is None:
            break
        prefix, rest = prefix + piece[0], rest[piece.end() :]
        if piece.lastgroup is None:
            continue
        rank = next((int(piece[name]) for name in _RANKS if piece[name]), rank)
        writer += "".join(piece[name] or "" for name in _WRITERS)
        time = (piece["time"] or time).replace("T", " ")
    return Split(prefix, rest, rank, time, writer)


def _without_learned(split: Split, learned: re.Pattern[str]) -> Split:
    piece = learned.match(split.rest)
    if piece is None:
        return split
    writer = split.writer + piece.groupdict().get("name", "")
    return _without_known(split._replace(prefix=split.prefix + piece[0], rest=split.rest[piece.end() :], writer=writer))


def _labels(lines: list[str]) -> re.Pattern[str] | None:
    """Nearly every line may begin with one of a few names, as pdsh's `host:` and compose's `service |`."""
    filled = [line for line in lines if line.strip()]
    counts = Counter(label["name"] for label in map(_LABEL.match, filled) if label)
    repeated = [name for name, count in counts.most_common(MOST_LABELS) if count >= LEAST_LABELLED_LINES]
    names = [name for name in repeated if not _NO_LABEL.search(name)]
    if not names or sum(counts[name] for name in names) < len(filled) * LEAST_LABELLED_SHARE:
        return None
    return re.compile(rf"\s*(?P<name>{'|'.join(map(re.escape, names))}){_AFTER_A_LABEL}")


def _before_frames(lines: list[str]) -> re.Pattern[str] | None:
    """Whatever stands before a traceback's frame, and before the next line too, is a prefix."""
    forms: dict[str, None] = {}
    tried: set[str] = set()
    for line, following in pairwise(lines):
        frame = _FRAME.search(line[: 2 * LONGEST])
        start = _unknown_part(line[: frame.start()].strip()) if frame and frame.start() < LONGEST else ""
        if not start:
            continue
        form = r"\s+".join(re.sub(r"\d+", r"\\d+", re.escape(word)) for word in start.split())
        if form not in tried and re.match(rf"\s*{form}", following):
            forms[form] = None
        tried.add(form)
        if len(tried) == MOST_LEARNED:
            break
    return re.compile(rf"\s*(?:{'|'.join(forms)})(?=\s|$)") if forms else None


def _unknown_part(start: str) -> str:
    """A known piece at the end is left for the pattern that can read its rank or time."""
    for space in re.finditer(r"\s", start):
        if not _without_known(Split("", start[space.end() :])).rest:
            return start[: space.start()]
    return start
