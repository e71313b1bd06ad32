"""Where two runs' results differ, and how much of them agrees."""

import math
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from whyoom.experiments.fix.proof.printed import is_a_score
from whyoom.experiments.fix.proof.results import Content, Origin, Results, Series

# Without a graph PyTorch may take a fused kernel, which rounds differently: float32 is good to about this.
ROUNDING = 1e-5
LEAST_DECIMALS = 4  # for a change of one in the last printed digit to pass as rounding

_NEW = "(new)"  # the label of whatever only the second run has, since a random name is new each time


class Difference(NamedTuple):
    series: Series
    text: str
    is_in_a_result: bool  # surely, so that it cannot be discounted when two plain runs have it too


@dataclass
class Comparison:
    losses: int = 0
    printed: int = 0  # only fractions count, since equal counters prove nothing
    files: set[str] = field(default_factory=set)
    rounded: bool = False
    differences: list[Difference] = field(default_factory=list)


def compare(first: Results, second: Results, discounted: Container[Series] = ()) -> Comparison:
    """Where a run was cut short, only the numbers that both got to are compared."""
    comparison = Comparison()
    is_whole = not first.cut_short and not second.cut_short
    ranks = first.ranks
    for name, ours in first.series.items():
        if name in discounted or (not is_whole and (name.is_of_words or name.origin in (Origin.FILE, Origin.BAR))):
            continue
        theirs = second.series.get(name, [])
        if ranks > 1 and not name.is_of_passes:
            ours, theirs = _in_one_order(name, ours, theirs, 0 if is_whole else ranks)
        _compare_series(name, ours, theirs, is_whole, comparison)
    if is_whole:
        for name, content in first.contents.items():
            if name not in discounted:
                _compare_contents(name, content, second.contents.get(name), comparison)
        for name in (*second.series, *second.contents):
            new = Series(name.origin, _NEW)
            is_new = name not in first.series and name not in first.contents
            if is_new and _must_come_as_often(name) and new not in discounted:
                comparison.differences.append(Difference(new, f"{describe(name)} is new", False))
    return comparison


def describe(name: Series) -> str:
    if name.origin is Origin.LOSSES:
        return "the loss"
    if name.origin is Origin.GRAPHS:
        return "the number of operations"
    if name.label == _NEW:
        return "what only one run has"
    if name.origin is Origin.FILE:
        if name.is_of_words:
            return f"a line of {name.file}"
        return f"`{name.label}` in {name.file}" if name.label else f"the content of {name.file}"
    if name.is_of_words:
        return "a printed line"
    return f"the printed `{name.label}`" if name.label else "a printed number"


def _compare_series(name: Series, ours: list[str], theirs: list[str], is_whole: bool, comparison: Comparison) -> None:
    pairs = list(zip(ours, theirs, strict=False))
    for index, (one, other) in enumerate(pairs):
        if one == other:
            continue
        if name.is_of_words:
            text = f"{describe(name)} had other words"  # not quoted: without their marks, secrets cannot be told
        elif _are_close(one, other):
            comparison.rounded = True
            continue
        elif name.is_of_passes:
            text = f"{describe(name)} at backward pass {index + 1:,} was {one}, then {other}"
        else:
            text = f"{describe(name)} was {one}, then {other}"
        comparison.differences.append(Difference(name, text, _is_a_result(name)))
        return
    if is_whole and len(ours) != len(theirs) and _must_come_as_often(name):
        text = f"{describe(name)} came {len(ours):,} times, then {len(theirs):,}"
        comparison.differences.append(Difference(name, text, _is_a_result(name)))
    elif name.origin is Origin.LOSSES:
        comparison.losses += len(pairs)
    elif name.origin is Origin.FILE and not name.is_of_words:
        comparison.files.add(name.file)
    elif not name.is_of_words:
        comparison.printed += sum("." in number for number, _ in pairs)


def _compare_contents(name: Series, ours: Content, theirs: Content | None, comparison: Comparison) -> None:
    if theirs is None:
        comparison.differences.append(Difference(name, f"{describe(name)} is missing", True))
    elif ours.digest == theirs.digest:
        comparison.files.add(name.file)
    elif _have_close_values(ours, theirs):
        comparison.files.add(name.file)
        comparison.rounded = True
    else:
        comparison.differences.append(Difference(name, f"{describe(name)} differs", True))


def _is_a_result(name: Series) -> bool:
    return name.is_of_passes or (not name.is_of_words and is_a_score(name.label))


def _must_come_as_often(name: Series) -> bool:
    """A cure may silence a warning, and whether a bar is drawn depends on the clock."""
    if name.origin is Origin.STDERR:
        return _is_a_result(name)
    return name.origin is not Origin.BAR


def _in_one_order(name: Series, ours: list[str], theirs: list[str], ragged: int) -> tuple[list[str], list[str]]:
    """`ragged` numbers at the end may be from ranks that had got further than in the other run."""
    if name.is_of_words:
        return sorted(ours), sorted(theirs)
    shorter, longer = sorted((ours, theirs), key=len)
    settled = shorter[: len(shorter) - ragged]
    if ragged and not Counter(settled) - Counter(longer):
        return settled, settled
    return sorted(ours, key=float), sorted(theirs, key=float)


def _are_close(one: str, other: str) -> bool:
    if one.lstrip("+-").isdigit():
        return False
    decimals = one.partition(".")[2]
    last_digit = 1.5 * 10.0 ** -len(decimals) if decimals.isdigit() and len(decimals) >= LEAST_DECIMALS else 0
    return math.isclose(float(one), float(other), rel_tol=ROUNDING, abs_tol=last_digit)


def _have_close_values(ours: Content, theirs: Content) -> bool:
    """An element near zero may be the difference of large ones, so it is held to the array's own scale."""
    import numpy

    one, other = ours.values, theirs.values
    if one is None or other is None or (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    finite = numpy.abs(one[numpy.isfinite(one)])
    scale = float(numpy.median(finite)) if finite.size else 0.0
    return bool(numpy.allclose(one, other, rtol=ROUNDING, atol=ROUNDING * scale, equal_nan=True))
