"""Finds the lines that a plan edits. The probe imports this, so it imports nothing."""

from __future__ import annotations


def place_of(old: list[str], line: int, lines: list[str]) -> int | None:
    """Their index: at that line or, if the file has changed since, in the one place that has them."""
    starts = [start for start in range(len(lines)) if lines[start : start + len(old)] == old]
    if line - 1 in starts:
        return line - 1
    return starts[0] if len(starts) == 1 else None
