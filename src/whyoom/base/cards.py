"""The cards that --gpu knows. docs/cards.md says where the figures in cards.csv come from."""

import csv
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from whyoom.base.units import MIB

MOST_CARDS = 64  # as in native/card/card.h
LEAST_CONTEXT_MIB = 96  # the smallest in any public message

_Bytes = Annotated[int, Meta(ge=MIB, le=1 << 44)]
_Count = Annotated[int, Meta(ge=1, le=100_000)]


class Card(Struct, frozen=True):
    product: Annotated[str, Meta(pattern=r"\A[ -~]{1,95}\Z")]  # as the driver names it
    total: _Bytes
    capability: tuple[Annotated[int, Meta(ge=5, le=99)], Annotated[int, Meta(ge=0, le=9)]]
    multiprocessors: _Count
    clock_mhz: _Count
    memory_clock_mhz: _Count
    context: _Bytes  # what each process pays for touching it


with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as _table:
    ROWS = {row["name"]: row for row in csv.DictReader(_table)}


def _capability(row: dict[str, str]) -> tuple[int, int]:
    major, minor = row["capability"].split(".")
    return int(major), int(minor)


def nearest(capability: tuple[int, int], multiprocessors: int, having: str = "name") -> dict[str, str]:
    """The row of the same generation, or the next, that is nearest in size and has that column."""

    def distance(row: dict[str, str]) -> tuple[int, ...]:
        major, minor = _capability(row)
        return (
            abs(major - capability[0]),
            abs(minor - capability[1]),
            abs(int(row["multiprocessors"]) - multiprocessors),
        )

    return min((row for row in ROWS.values() if row[having]), key=distance)


def likely_context(capability: tuple[int, int], multiprocessors: int) -> int:
    """Most of a context is a stack for each thread that the card can hold, so it goes by the multiprocessors."""
    like = nearest(capability, multiprocessors, having="context_mib")
    scaled = round(int(like["context_mib"]) * multiprocessors / int(like["multiprocessors"]))
    return max(LEAST_CONTEXT_MIB, scaled) * MIB


def _card(row: dict[str, str]) -> Card:
    capability, multiprocessors = _capability(row), int(row["multiprocessors"])
    clocked = row if row["clock_mhz"] else nearest(capability, multiprocessors, having="clock_mhz")
    clocks = int(clocked["clock_mhz"]), int(clocked["memory_clock_mhz"])
    context = int(row["context_mib"]) * MIB if row["context_mib"] else likely_context(capability, multiprocessors)
    return Card(row["product"], int(row["total"]), capability, multiprocessors, *clocks, context)


CARDS = {name: _card(row) for name, row in ROWS.items()}
# A few of each size, the smallest first, for a job that needs a larger card.
SUGGESTED = {name: card for name, card in CARDS.items() if ROWS[name]["suggested"]}


def has_bfloat16(product: str) -> bool:
    """By the name that its driver gives it. One that is not listed may be older than Ampere."""
    return any(card.product == product and card.capability >= (8, 0) for card in CARDS.values())
