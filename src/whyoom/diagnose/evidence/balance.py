"""The arithmetic that a message leaves out: what was live, cached, outside the allocator and free."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import isclose

from whyoom.base.units import GIB, MIB
from whyoom.record.messages import Message

ROUNDING = 0.005  # of a card; sizes are printed to three or four digits
SEGMENT = 20 * MIB  # what PyTorch asks the driver for, to serve a small request
LEAST_CONTEXT, LARGEST_CONTEXT = 100 * MIB, 2 * GIB  # the second with NCCL's buffers and a large build's kernels
# Each is a share of the card. A few per cent are cached in any full allocator, and any process has a context.
SOME_CACHE, LISTED_OTHERS, SOME_OUTSIDE, MUCH_OUTSIDE = 0.05, 0.1, 0.15, 0.4
MOST_PROCESSES = 256  # that are compared, each with every other
_PER_BLOCK = 4096 * MIB  # the most that Intel's driver gives in one piece


@dataclass(frozen=True)
class Balance:
    message: Message

    @property
    def cached(self) -> int | None:
        cached = self.message.cached
        return cached if cached is None or cached >= 0 else 0 if cached > -self._slack else None

    @property
    def reserved(self) -> int | None:
        return None if self.message.allocated is None else self.message.allocated + (self.cached or 0)

    @property
    def used(self) -> int | None:
        message = self.message
        if message.capacity is not None and message.free is not None and message.free <= message.capacity:
            return max(message.capacity - message.free, self.reserved or 0)
        return None if self.reserved is None else self.reserved + (message.foreign or 0)

    @property
    def outside(self) -> int | None:
        """Of the allocator: this process's context and libraries, and other processes."""
        known = self.message.foreign is not None or None not in (self.message.capacity, self.message.free)
        return self.used - self.reserved if known and self.used is not None and self.reserved is not None else None

    @cached_property
    def _processes(self) -> tuple[int | None, list[tuple[int, int]]]:
        """In a container PyTorch does not know its own pid, and lists itself among the others."""
        own, others, reserved = self.message.own, list(self.message.others or ()), self.reserved or 0
        if own is None and (large := [each for each in others if each[1] >= reserved - self._slack]):
            others.remove(mine := min(large, key=lambda each: each[1]))
            own = mine[1]
        possible = own is not None and reserved - self._slack <= own <= (self.used or own) + self._slack
        return own if possible else None, [each for each in others if 0 < each[1] <= (self.message.capacity or each[1])]

    @property
    def others(self) -> list[tuple[int, int]]:
        return self._processes[1]

    @property
    def context(self) -> int | None:
        own, outside = self._processes[0], self.outside
        return None if own is None or outside is None else min(outside, max(0, own - (self.reserved or 0)))

    @property
    def other_processes(self) -> int | None:
        if self.outside is None:
            return None
        if self.context is not None:
            return self.outside - self.context
        return min(self.outside, sum(size for _, size in self.others)) or None

    @property
    def room(self) -> int | None:
        """What the allocator could still have had from the driver."""
        message = self.message
        if message.allowed is None or self.reserved is None:
            return message.free
        left = max(0, message.allowed - self.reserved)
        return left if message.free is None else min(left, message.free)

    @property
    def is_capped(self) -> bool:
        """Whether the allocator's own cap refused what the card had room for."""
        message = self.message
        if message.allowed is None or self.reserved is None or message.requested is None:
            return False
        passes = self.reserved + max(message.requested, SEGMENT) > message.allowed * (1 - ROUNDING)
        return passes and (message.free is None or message.free > message.requested)

    @property
    def is_over_block_limit(self) -> bool:
        message, requested = self.message, self.message.requested or 0
        return message.backend == "xpu" and _PER_BLOCK <= requested < (message.capacity or 0) - (self.used or 0)

    @property
    def had_room(self) -> bool:
        return None not in (self.room, self.message.requested) and (self.room or 0) > (
            (self.message.requested or 0) * 1.05 + 2 * SEGMENT
        )

    @property
    def is_full(self) -> bool:
        return self.share(self.message.free) < ROUNDING

    def share(self, size: int | None) -> float:
        return (size or 0) / self.message.capacity if self.message.capacity else 0.0

    @property
    def ledger(self) -> dict[str, int]:
        """It sums to `used`. A message does not say what the live arrays are, so they are all `held`."""
        sizes = {"held": self.message.allocated, "cached": self.cached}
        if self.message.pool == "gpu":
            sizes |= {"context": self.context, "other_processes": self.other_processes}
        elif self.message.own is not None or self.message.allocated is not None:
            sizes = {}
        sizes["unexplained"] = (self.used or 0) - sum(size or 0 for size in sizes.values())
        return {owner: size for owner, size in sizes.items() if size}

    @property
    def unnamed(self) -> int:
        """What is in use outside the allocator and in no listed process, if that is more than a context explains."""
        if self.message.trait != "cache" or self.outside is None or self.cached is None:
            return 0
        size, least = self.outside - (self.other_processes or 0), LARGEST_CONTEXT if self.context else GIB
        return size if self.share(size) >= SOME_OUTSIDE and size >= least else 0

    @property
    def is_much_unnamed(self) -> bool:
        return self.share(self.unnamed) > MUCH_OUTSIDE and self.unnamed > LARGEST_CONTEXT

    @property
    def stray_contexts(self) -> list[int]:
        """The largest group of other processes of one size, if each could be a bare context."""
        small = sorted(size for _, size in self.others if LEAST_CONTEXT <= size <= LARGEST_CONTEXT)[:MOST_PROCESSES]
        alike = ([other for other in small if isclose(size, other, rel_tol=0.1)] for size in small)
        return group if len(group := max(alike, key=len, default=[])) > 1 else []

    def contradictions(self) -> Iterator[str]:
        """By their names in report/wording/remarks.toml."""
        message, reserved = self.message, self.reserved
        if message.cached is not None and self.cached is None:
            yield "more-allocated-than-reserved"
        if message.pool != "gpu" or message.capacity is None:
            return
        if (message.free or 0) > message.capacity + self._slack:
            yield "more-free-than-the-card"
        elif message.trait == "cache" and (reserved or 0) + (message.free or 0) > message.capacity + self._slack:
            yield "more-than-the-card"
        if message.own is not None and reserved is not None and self._processes[0] is None:
            yield "garbled-process"
        if message.trait == "cache" and self.had_room and not self.is_over_block_limit:
            yield "refused-with-room"

    @property
    def _slack(self) -> float:
        return max(MIB, (self.message.capacity or self.message.allocated or 0) * ROUNDING)
