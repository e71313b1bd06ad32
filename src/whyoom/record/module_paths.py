"""The short form in which a plan names many modules: `blocks[0:9].mlp`, or `layer_{0..8}` for numbered names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from whyoom.base.errors import WhyoomError

MOST_MODULES = 10_000

_NAME = r"[^.\[\]{}\s]+"
_NUMBER = r"[0-9]{1,9}"
_RANGE = re.compile(rf"\[({_NUMBER}):({_NUMBER})\]|\{{({_NUMBER})\.\.({_NUMBER})\}}")
_PATH = re.compile(rf"{_NAME}(\.{_NAME})*")
_ENDS_A_NAME = re.compile(r"(?<![0-9])(0|[1-9][0-9]{0,8})(?=\.|$)")


class Pattern(NamedTuple):
    """The dotted paths `prefix`, a number, `suffix`. Without numbers it is the one path `prefix`."""

    prefix: str
    numbers: range = range(0)
    suffix: str = ""

    @property
    def paths(self) -> list[str]:
        return [f"{self.prefix}{number}{self.suffix}" for number in self.numbers] or [self.prefix]

    @property
    def is_a_slice(self) -> bool:
        return bool(self.numbers) and self.prefix[-1:] in ("", ".")

    def __str__(self) -> str:
        if not self.numbers:
            return indexed(self.prefix)
        rest = indexed(f"x{self.suffix}")[1:]
        if self.is_a_slice:
            return f"{indexed(self.prefix[:-1])}[{self.numbers.start}:{self.numbers.stop}]{rest}"
        return f"{indexed(self.prefix)}{{{self.numbers.start}..{self.numbers[-1]}}}{rest}"


def indexed(path: str) -> str:
    """`blocks.3.mlp` as `blocks[3].mlp`."""
    return re.sub(r"(?:^|\.)([0-9]+)(?=\.|$)", r"[\1]", path)


def parse(text: str) -> Pattern:
    dotted = re.sub(rf"\[({_NUMBER})\]", r".\1", text)
    found = _RANGE.search(dotted)
    if found is None:
        pattern = Pattern(dotted.removeprefix("."))
    else:
        prefix, suffix = dotted[: found.start()], dotted[found.end() :]
        if found[1]:
            pattern = Pattern(f"{prefix}.".removeprefix("."), range(int(found[1]), int(found[2])), suffix)
        else:
            pattern = Pattern(prefix.removeprefix("."), range(int(found[3]), int(found[4]) + 1), suffix)
        if not 0 < len(pattern.numbers) <= MOST_MODULES:
            raise WhyoomError(f"{text!r} must stand for 1 to {MOST_MODULES:,} modules")
    if not _PATH.fullmatch(pattern.paths[0]):
        raise WhyoomError(f"{text!r} is no module's path; write it like blocks[0:9].mlp, with one range at most")
    return pattern


def shortened(paths: Iterable[str]) -> list[Pattern]:
    """As few as the first or the last number in each path allows, in the paths' order."""
    listed = list(paths)
    places = {path: place for place, path in enumerate(listed)}
    fewest = min(_by_number(listed, -1), _by_number(listed, 0), key=len)
    return sorted(fewest, key=lambda each: places[each.paths[0]])


def _by_number(paths: list[str], which: int) -> list[Pattern]:
    patterns, families = [], defaultdict(list)
    for path in paths:
        if found := list(_ENDS_A_NAME.finditer(path)):
            families[path[: found[which].start()], path[found[which].end() :]].append(int(found[which][0]))
        else:
            patterns.append(Pattern(path))
    for (prefix, suffix), numbers in families.items():
        for _, run in groupby(enumerate(sorted(numbers)), key=lambda each: each[1] - each[0]):
            first, *rest = [number for _, number in run]
            patterns.append(
                Pattern(prefix, range(first, rest[-1] + 1), suffix) if rest else Pattern(f"{prefix}{first}{suffix}")
            )
    return patterns
