"""What one message in a job's output says of memory, in figures and with none of its text."""

from typing import Literal

from msgspec import Struct

Certainty = Literal["measured", "likely", "possible"]
Weight = Literal[
    "proof",  # it says outright that memory ran out
    "hint",  # that is its usual reason
    "doubt",  # that is one reason among several
    "fault",  # an error of another kind
    "echo",  # what one process prints when another has failed
    "warning",  # about memory, but the job went on
]
Trait = Literal[
    "",
    "cache",  # a caching allocator refused, and `capacity` is the card's
    "pool",  # `capacity` is a pool that the framework reserved
    "watermark",  # `capacity` is a ceiling on memory that the host shares
    "program",  # the request is all that one compiled program needs
    "outside",  # a library or the driver wanted memory outside the framework's allocator
    "absurd",  # no job can have meant that size
    "pinned",
    "limit",  # a container's or a scheduler's
    "machine",
    "commit",  # the system would promise no more, whatever was in use
    "kill",  # by someone unknown; of a fault, the reason for one
    "poison",  # after it every call to CUDA fails, some as if for lack of memory
]


class Message(Struct, omit_defaults=True):
    speaker: str
    weight: Weight
    pool: Literal["gpu", "host", "shm"] | None = None
    trait: Trait = ""
    meaning: str = ""  # of the wording, where that is not plain
    advice: str = ""  # for what is no shortage
    line: int = 0
    rank: int | None = None
    time: str = ""
    backend: str = "cuda"
    index: int | None = None
    requested: int | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    capacity: int | None = None
    allowed: int | None = None  # an allocator's own cap
    free: int | None = None
    allocated: int | None = None  # live in the allocator; on the host, in use
    cached: int | None = None  # may be negative, where the message contradicts itself
    private: int | None = None  # reserved for CUDA graphs, whether live or cached
    largest_free: int | None = None
    own: int | None = None  # all that the failing or killed process had
    shared: int | None = None  # of that, in shared memory
    foreign: int | None = None  # outside the allocator, by its own account
    others: list[tuple[int, int]] | None = None  # the pids on the card, with their sizes
    victim: str | None = None
    scratch: int | None = None  # a compiled program's temporaries
    arguments: int | None = None
    largest: int | None = None  # its largest buffer, which `shape` then describes
    padding: int | None = None  # in that buffer

    @property
    def ran_out_of(self) -> Literal["gpu", "host", "shm"] | None:
        return None if self.weight == "warning" else self.pool

    @property
    def certainty(self) -> Certainty:
        """That memory ran out; or of any other message, that it did not."""
        if self.weight == "proof" or (self.weight == "fault" and self.meaning):
            return "measured"
        return "likely" if self.weight == "hint" else "possible"

    @property
    def pool_name(self) -> str:
        return f"{self.backend}:{self.index or 0}" if self.pool == "gpu" else self.pool or "host"
