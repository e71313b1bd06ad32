"""Puts the holders of one array into words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from whyoom.base.units import format_shape, format_size
from whyoom.libraries.ipython import letting_go
from whyoom.record.terms import NOTEBOOK

if TYPE_CHECKING:
    from whyoom.observe.probe.looks.holders import Holder, Search

_HOW = {
    "itself": "",
    "view": ", which shares its memory",
    "gradient": ", as its `.grad`",
    "graph": ", whose autograd graph has saved it",
}


def describe(search: Search) -> str:
    holders = _distinct(search.holders)
    rows, cures = [_row(holder) for holder in holders], _cures(holders)
    if search.in_garbage:
        rows.append("a cycle that is garbage")
        cures.append("`gc.collect()`")
    if not search.is_complete:
        rows.append("and more")
    if not rows:
        return f"{_subject(search)} has no holder that Python can see, apart from this call."
    lines = [f"{_subject(search)} is held by", *(f"  {row}" for row in rows)]
    if search.has_graph:
        lines.append("It keeps an autograd graph alive in turn; `.detach()` gives a tensor without one.")
    return "\n".join([*lines, "To let go:", *(f"  {cure}" for cure in dict.fromkeys(cures))])


def _distinct(holders: list[Holder]) -> list[Holder]:
    """A traceback is reached both by itself and through its exception."""
    first: dict[tuple[str, str], Holder] = {}
    for holder in holders:
        first.setdefault((holder.root, holder.scope), holder)
    return list(first.values())


def _subject(search: Search) -> str:
    array = search.array
    if array is None:
        return "This array"
    shape, place = format_shape(array.shape), "the host" if array.device is None else f"cuda:{array.device}"
    part = f", a view of {format_size(array.size)} or more" if array.size > array.viewed else ""
    return f"This {shape} {array.dtype} ({format_size(array.viewed)} on {place}{part})"


def _row(holder: Holder) -> str:
    scope = f", in {holder.scope}" if holder.scope not in ("", NOTEBOOK) else ""
    return holder.chain + scope + _HOW[holder.how]


def _cures(holders: list[Holder]) -> list[str]:
    cures = []
    for holder in (each for each in holders if each.scope != NOTEBOOK):
        scope = f" in {holder.scope}" if holder.scope else ""
        if holder.how == "graph":
            cures.append(f"keep `.detach()` or `.item()` in `{holder.chain}`")
        elif holder.how == "gradient":
            cures.append("`optimizer.zero_grad()`, or set that `.grad` to None")
        elif not holder.users:
            cures.append(f"`{holder.chain}` is a library's, so look for its way to clear that")
        elif holder.chain == holder.root:
            cures.append(f"`del {holder.root}`{scope}")
        else:
            cures.append(f"take it out of `{holder.root}`{scope}, or `del {holder.root}`")
    return cures + letting_go([holder.root for holder in holders if holder.scope == NOTEBOOK])
