"""A finding: a cause, its figures, and the changes that would cure it. report/wording has its sentences."""

from dataclasses import dataclass, field, replace
from types import SimpleNamespace as Figures
from typing import Literal, NamedTuple

from whyoom.base.units import MIB
from whyoom.diagnose.change import Change
from whyoom.ledger.claims import Held
from whyoom.ledger.sites import Place
from whyoom.record.events import Holding
from whyoom.record.messages import Certainty

__all__ = ["Figures", "Finding", "Holder", "Kind", "need", "unless_bounded"]

LEAST_OPTION = 16 * MIB

Kind = Literal["waste", "need", "environment"]


class Holder(NamedTuple):
    name: str  # as it is shown; empty if it has none
    scope: str = ""
    type: str = ""
    length: int | None = None
    variable: str = ""  # the dotted name by which code reaches it

    @classmethod
    def of(cls, holding: Holding) -> "Holder":
        return cls(holding.holder, holding.scope, holding.type, holding.length, holding.variable)


class Forecast(NamedTuple):
    pool: str
    per_step: float | None  # Julia and R have no steps
    full_at_step: int | None
    per_second: float
    seconds_left: float | None


@dataclass(frozen=True)
class Finding:
    bytes: int | None  # what the cure would take off the peak
    figures: Figures = field(default_factory=Figures)
    changes: list[Change] = field(default_factory=list)  # any one of them; by default, its cause's cure
    form: str = ""  # where its cause shows in several ways
    where: Place | None = None
    holder: Holder | None = None
    certainty: Certainty = "measured"
    pool: str = ""  # by default, the one that was examined
    explains: list[Held] = field(default_factory=list)
    pids: frozenset[int] = frozenset()  # the processes that have it, besides those of `explains`
    is_a_leak: bool = False  # although not all of its cause's are
    # The engine fills in the rest.
    cause: str = ""
    kind: Kind = "waste"
    forecast: Forecast | None = None
    also_on: list[str] = field(default_factory=list)  # further pools
    need_left: int | None = None  # if the job would be too large even without it


def need(figures: Figures, options: list[Change], where: Place | None, form: str = "") -> Finding:
    """Nothing is wasted, so there is no one cure. Those that should be enough come first, in their given order."""
    worthwhile = [option for option in options if (option.saves or 0) >= LEAST_OPTION]
    worthwhile.sort(key=lambda option: (True, None, False).index(option.is_enough))
    size = worthwhile[0].saves if worthwhile else None
    return Finding(size, figures, worthwhile or [Change("larger-card")], form, where)


def unless_bounded(finding: Finding, bounded_at: list[tuple[str, int]], ran_out: bool) -> list[Finding]:
    """A buffer that the job's code will bound is no leak. If memory ended first, its bound may still be too high."""
    if not bounded_at:
        return [finding]
    if not ran_out:
        return []
    where, changes = Place(*bounded_at[0]), [Change("lower-the-bound")]
    return [replace(finding, form="bounded", changes=changes, where=where, certainty="likely")]
