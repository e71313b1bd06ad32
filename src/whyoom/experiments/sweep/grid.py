"""The names that vary, their values, and the putting of values in place of `{name}`."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from whyoom.base.errors import WhyoomError

MOST_CELLS = 1000  # more would take days, and is likelier a range that was meant for --largest
_NAME = r"[A-Za-z_][\w.-]*"
_PLACE = re.compile(rf"(?<!\$)\{{({_NAME})\}}", re.ASCII)  # `${name}` is a shell's
_RANGE = re.compile(r"([0-9]{1,15})\.\.([0-9]{1,15})")
_NUMBER = re.compile(r"-?([0-9]{1,15}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")

Values = dict[str, str]


@dataclass(frozen=True)
class Axis:
    name: str
    values: Sequence[str] | range  # numbers are in rising order, and other values as they were given

    @property
    def is_numeric(self) -> bool:
        return isinstance(self.values, range) or all(map(is_number, self.values))

    def text(self, index: int) -> str:
        return str(self.values[index])

    def position(self, text: str) -> int:
        return self.values.index(int(text)) if isinstance(self.values, range) else self.values.index(text)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def parse_axes(texts: Iterable[str]) -> list[Axis]:
    axes: dict[str, Axis] = {}
    for axis in map(_parse_axis, texts):
        if axes.setdefault(axis.name, axis) is not axis:
            raise WhyoomError(f"--vary names {axis.name} twice; give all its values at once, with commas")
    if not axes:
        raise WhyoomError("nothing to vary; try: whyoom sweep --vary batch=16,64,256 -- train.py --batch {batch}")
    return list(axes.values())


def _parse_axis(text: str) -> Axis:
    """No message quotes a value, which may be a secret."""
    name, equals, rest = text.partition("=")
    if not equals or not re.fullmatch(_NAME, name, re.ASCII):
        raise WhyoomError("--vary takes NAME=V1,V2 or NAME=FIRST..LAST, as in --vary batch=16,64,256")
    if ends := _RANGE.fullmatch(rest):
        if int(ends[1]) > int(ends[2]):
            raise WhyoomError(f"the range of {name} runs backwards; put the smaller number first")
        return Axis(name, range(int(ends[1]), int(ends[2]) + 1))
    values = [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", rest)]
    if not all(value.strip() for value in values):
        raise WhyoomError(f"--vary {name} has an empty value")
    if any(re.fullmatch(r"[-0-9.]*[0-9]\.\.[-0-9.:]*", value) for value in values):
        raise WhyoomError(f"a range is two whole numbers and stands alone, as in --vary {name}=1..4096")
    if numeric := all(is_number(value.strip()) for value in values):
        values = sorted((value.strip() for value in values), key=float)
    if len({float(value) if numeric else value for value in values}) < len(values):
        raise WhyoomError(f"--vary {name} has the same value twice")
    return Axis(name, values)


def combinations(axes: Sequence[Axis]) -> Iterator[Values]:
    if (count := math.prod(len(axis.values) for axis in axes)) > MOST_CELLS:
        raise WhyoomError(f"that makes {count:,} cells, and {MOST_CELLS:,} is the most; --largest can search a range")
    for texts in product(*([str(value) for value in axis.values] for axis in axes)):
        yield {axis.name: text for axis, text in zip(axes, texts, strict=True)}


def names_in(texts: Iterable[str]) -> set[str]:
    return {name for text in texts for name in _PLACE.findall(text)}


def fill(text: str, values: Mapping[str, str]) -> str:
    """In one pass, so that braces within a value stay as they are."""
    return _PLACE.sub(lambda place: values.get(place[1], place[0]), text)
