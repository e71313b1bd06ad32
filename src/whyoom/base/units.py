"""Sizes, durations and counts, read from options and written for people."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import groupby

from whyoom.base.errors import WhyoomError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

_MOST_RANGES = 6
_PREFIXES = "kmgtp"
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def parse_size(text: str) -> int:
    """`8GB` is decimal. `8GiB`, `8Gi` and the bare `8G` of Docker and SLURM are binary."""
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([{_PREFIXES}])(ib|i|b)?|b)?", text.strip().lower(), re.ASCII)
    if match is None:
        raise WhyoomError(f"{text!r} is not a size; write it like 8GiB, 8GB or 500M")
    number, prefix, suffix = match.groups()
    unit = (1000 if suffix == "b" else 1024) ** (_PREFIXES.index(prefix) + 1) if prefix else 1
    size = int(Decimal(number) * unit)
    if not 0 < size < 1 << 63:
        raise WhyoomError(f"{text!r} is too {'large' if size else 'small'} for a size")
    return size


def parse_duration(text: str) -> float:
    """Seconds in `90`, `90s`, `2m` or `1h30m`."""
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled, re.ASCII):
        spelled += "s"
    part = rf"{_NUMBER}\s*({'|'.join(sorted(_SECONDS, key=len, reverse=True))})\s*"
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, spelled))
    if not re.fullmatch(f"(?:{part})+", spelled, re.ASCII) or not seconds:
        raise WhyoomError(f"{text!r} is not a duration; write it like 90s, 2m or 1h30m")
    return seconds


def format_size(size: float) -> str:
    value, unit = float(size), "B"
    for larger in ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB"):
        if abs(value) < 1000:
            break
        value, unit = value / 1024, larger
    digits = 0 if unit == "B" or abs(value) >= 100 else 1 if abs(value) >= 10 or unit in ("KiB", "MiB") else 2
    return f"{value:.{digits}f} {unit}"


def format_duration(seconds: float) -> str:
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds), "second")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def format_ranks(ranks: Iterable[int]) -> str:
    """Like `ranks 0-4, 6`."""
    numbers = sorted(ranks)
    runs = [[rank for _, rank in run] for _, run in groupby(enumerate(numbers), key=lambda each: each[1] - each[0])]
    ranges = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]
    more = sum(map(len, runs[_MOST_RANGES:]))
    words = f"{'ranks' if len(numbers) > 1 else 'rank'} {', '.join(ranges[:_MOST_RANGES])}"
    return f"{words} and {more:,} more" if more else words


def format_shape(shape: Sequence[int] | None) -> str:
    return "×".join(map(str, shape)) if shape else "scalar"


def listed(items: Sequence[str]) -> str:
    """Like `a, b and c`."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def joined(*parts: str | None, by: str = ", ") -> str:
    """Without the parts that are absent or empty."""
    return by.join(filter(None, parts))
