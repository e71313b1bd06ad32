"""One way in which some program reports trouble, and how its figures are read."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from math import prod
from typing import Any, NamedTuple

from msgspec.structs import replace

from whyoom.importers.text.numbers import MOST_SIZE, SIZE, WHOLE_NUMBER, size_of
from whyoom.importers.text.paste import Line, Paste, dense
from whyoom.record.messages import Message

MOST_APPEARANCES = 600  # at each end of the text
BEFORE, ENDS = 160, 400  # characters: before a cue, and at each end of a long line

_FIELDS = {
    "": SIZE,
    "bytes": WHOLE_NUMBER,
    "int": r"\d{1,19}",
    "word": r"[a-z]+\d{0,3}",
    "dims": r"\d[\d,]{0,200}",
    "name": r"[^()]{1,40}",
}
_CODE = re.compile(r"""^(if|elif|except|raise|print|assert|grep|return)\b.*["':)]$|["'] (not )?in \w""")


class Near(NamedTuple):
    """The surroundings of a cue. `before`, `after` and `earlier` are dense, and `after` begins with the cue."""

    paste: Paste
    offset: int
    before: str
    after: str
    line: Line

    def has(self, *phrases: str) -> bool:
        return any(dense(phrase) in self.before + self.after + dense(self.line.prefix) for phrase in phrases)

    def figures(self, *templates: str) -> dict[str, Any]:
        return _figures(templates, self.after)


@dataclass(frozen=True)
class Wording:
    """A template is a regular expression over dense text, in which `{free}` stands for a size with its unit.

    `{free:bytes}` is a size without one, and `{index:int}` any other number.
    `refine` may amend the message, or reject it.
    """

    cue: str  # words that every such message has, in lower case
    message: Message
    after: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # phrases, one of which must be near
    refine: Callable[[Message, Near], Message | None] | None = None
    reach: int = 300
    last_resort: bool = False  # for lines that no other wording has read

    def messages(self, paste: Paste) -> Iterator[Message]:
        text, cue = paste.dense, dense(self.cue)
        if cue not in text:
            return
        offsets = [match.start() for match in re.finditer(re.escape(cue), text)]
        spans = list(zip(offsets, [*offsets[1:], len(text)], strict=True))
        del spans[MOST_APPEARANCES:-MOST_APPEARANCES]
        for offset, end in spans:
            before, after = text[max(0, offset - BEFORE) : offset], text[offset : min(end, offset + self.reach)]
            line = paste.line_at(offset)
            if len(line.text) > 2 * ENDS:
                line = line._replace(text=f"{line.text[:ENDS]} {line.text[-ENDS:]}")
            near = Near(paste, offset, before, after, line)
            if (self.needs and not near.has(*self.needs)) or _CODE.search(line.text[:ENDS]):
                continue
            figures = {**_figures(self.before, before), **_figures(self.after, after)}
            message = replace(self.message, line=near.line.number, rank=near.line.rank, time=near.line.time)
            message = replace(message, **figures)
            if refined := self.refine(message, near) if self.refine else message:
                yield refined


def array_size(shape: tuple[int, ...], width: int) -> int | None:
    return size if (size := prod(shape) * width) < MOST_SIZE else None


@cache
def pattern(template: str) -> re.Pattern[str]:
    def group(field: re.Match[str]) -> str:
        return f"(?P<{field[1]}__{field[2] or ''}>{_FIELDS[field[2] or '']})"

    return re.compile(re.sub(r"\{([a-z_]+)(?::(\w+))?\}", group, template.replace(" ", "")))


def values(match: re.Match[str]) -> dict[str, Any]:
    fields = ((*group.split("__"), text) for group, text in match.groupdict().items() if text)
    return {name: value for name, kind, text in fields if (value := _value(kind, text, match.string)) is not None}


def _value(kind: str, text: str, message: str) -> object:
    if kind == "dims":
        return tuple(int(length) for length in text.split(",") if 0 < len(length) < 19)
    return text if kind in ("word", "name") else size_of(text, message)


def _figures(templates: tuple[str, ...], text: str) -> dict[str, Any]:
    """Where two templates give one figure, the first stands."""
    matches = (pattern(template).search(text) for template in reversed(templates))
    return {name: value for match in matches if match for name, value in values(match).items()}
