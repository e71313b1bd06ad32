"""What a job computed, as far as it can be seen from outside.

It is a set of named series, so that lines may interleave and a run that was cut short can be compared as far as it
went.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Origin(Enum):
    LOSSES = auto()  # the scalars that backward passes started from
    GRAPHS = auto()  # how many operations each backward pass went through
    STDOUT = auto()
    STDERR = auto()
    BAR = auto()  # what a progress bar showed at its end
    FILE = auto()


WORDS = 0  # the position of a series of words; numbers count from 1


class Series(NamedTuple):
    """`label` is the word before a number, and `position` counts the numbers since. For passes it is the process."""

    origin: Origin
    label: str = ""
    position: int = 0
    file: str = ""

    @property
    def is_of_passes(self) -> bool:
        return self.origin in (Origin.LOSSES, Origin.GRAPHS)

    @property
    def is_of_words(self) -> bool:
        return self.position == WORDS and not self.is_of_passes


@dataclass(frozen=True)
class Content:
    """An array in a file, or a whole file of a kind that is not known."""

    digest: bytes
    values: "NDArray[Any] | None" = None  # where they were kept, to allow for rounding


@dataclass
class Results:
    series: dict[Series, list[str]] = field(default_factory=dict)
    contents: dict[Series, Content] = field(default_factory=dict)
    costs: dict[Series, list[str]] = field(default_factory=dict)  # numbers that read like times, rates or sizes
    cut_short: str | None = None  # why these are not all, as in "ran out of memory"

    @property
    def ranks(self) -> int:
        """How many processes trained. What several print comes in any order."""
        return sum(name.origin is Origin.GRAPHS for name in self.series)
