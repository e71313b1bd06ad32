"""The form in which each module of this package says what is known of one library."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# What a frame shows that the job was doing.
Activity = Literal[
    "weights",  # making or placing a model
    "checkpoint",  # reading one from a file
    "buckets",  # for gradients
    "state",  # making an optimizer's
    "optimizer",
    "backward",
    "data",
    "forward",
    "step",  # the job's own work, which an optimizer or a trainer calls
    "generation",
    "evaluation",
]


class Option(NamedTuple):
    """A library's own way to need less."""

    name: str
    advice: str
    value: bool | int | None = None  # of a setting, which is then spelled in place of `{setting}` in the advice
    only_with: str = ""  # another setting, which must be on
    moves_to_the_host: bool = False
    only_if_stored_in: str = ""  # the end of the name of the file that keeps the outputs
    not_within: str = ""  # a function of the library's that does not heed it


class Collector(NamedTuple):
    """A part of a library that collects a model's outputs on the user's behalf."""

    summary: str
    files: tuple[str, ...]  # parts of the paths of the code that stores the outputs, and that later works on them
    loop: tuple[str, str] | None  # the file and function that run the model, where that is the library's doing too
    options: tuple[Option, ...]
    joins_each_batch: bool = False  # into one array, which passes from name to name
    settings: str = ""  # the name under which the probe records them


class Buffer(NamedTuple):
    """Arrays that a library makes at their full size, and fills as the job goes on."""

    file: str  # the end of the path of the code that makes them
    option: str  # that sets their length
    arrays: int  # how many of the largest size it makes


@dataclass(frozen=True)
class Library:
    name: str
    package: str = ""  # as the probe records it
    cues: tuple[str, ...] = ()  # that name it in a log, in lower case and without spaces
    binaries: tuple[str, ...] = ()  # parts of the paths of its files that call CUDA's driver
    frames: dict[Activity, str] = field(default_factory=dict)  # each is sought in `/file:function source`
    loads_files_in: tuple[str, ...] = ()
    collector: Collector | None = None
    buffer: Buffer | None = None
    no_preallocation: str = ""  # the setting that stops it from reserving most of a card at its start
    share_variable: str = ""  # that sets how much it reserves
    preallocates: tuple[float, float] = (0.0, 0.0)  # the least and the most of a card, with a context
    pool_limit: str = ""  # where a job caps its allocator
    empty_pool: str = ""  # the call that gives its pool's idle blocks back
    collect: str = ""  # the call that runs its collector
    is_asynchronous: bool = False  # whether a loop can queue steps without bound; JAX bounds its own queue
    suspect: str = ""  # a cause that is worth naming whenever it runs out
