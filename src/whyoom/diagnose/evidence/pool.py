"""What a cause gets to examine in one pool of a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from whyoom.base.units import GIB, MIB
from whyoom.diagnose.finding import Finding
from whyoom.ledger.claims import Held
from whyoom.ledger.gpu import Gpu, Refused
from whyoom.ledger.moment import Moment, Part
from whyoom.ledger.process import Process
from whyoom.ledger.run import Run
from whyoom.record.events import Loader, Pass
from whyoom.record.shows import Shows

# A false alarm costs more trust than a miss, so waste must be a real share of the peak. Less
# will do when it is large in itself, or when the job did run out.
LEAST_WASTE = 32 * MIB
LEAST_SHARE, LEAST_SHARE_WHEN_IT_HURTS, LARGE = 0.15, 0.05, GIB
ABOVE_THE_START = 1.1  # for a block to have loaded anything itself


class RunningLoader(NamedTuple):
    process: Process
    loader: Loader
    pids: tuple[int, ...]  # of its workers that were alive


class Growth(NamedTuple):
    """So much in each of `number` steps or batches; or where `first` is known, from that to `size` in all of them."""

    size: float
    number: int
    in_steps: bool = False
    first: int | None = None


@dataclass
class Evidence:
    run: Run
    moment: Moment  # one pool's failure, or else its peak
    held: list[Held]  # what no earlier cause has explained, the largest first
    wasted: int = 0  # what they have found
    found: list[Finding] = field(default_factory=list)  # and their findings

    @property
    def shows(self) -> Shows:
        return self.run.shows

    @property
    def gpu(self) -> Gpu | None:
        return next((gpu for gpu in self.run.gpus if gpu.name == self.moment.pool), None)

    @property
    def failed(self) -> bool:
        on_a_gpu = self.run.ending.ran_out_of == "gpu"
        return (
            self.moment is self.run.failure if on_a_gpu else self.run.failure is not None and self.moment.pool == "host"
        )

    @property
    def refused(self) -> Refused | None:
        """The request that ended the job, if it was on this GPU."""
        return self.run.ending.refused if self.failed else None

    def matters(self, size: int) -> bool:
        hurts = size >= LARGE or self.failed
        jobs_own = self.moment.total - self.moment.ledger.get("other_processes", 0)
        # A larger fault must not hide a smaller one, and nor must a cache that only grew because there was room.
        jobs_own -= self.wasted + (self.moment.ledger.get("cached", 0) if self.gpu and not self.failed else 0)
        return size >= max(LEAST_WASTE, jobs_own * (LEAST_SHARE_WHEN_IT_HURTS if hurts else LEAST_SHARE))

    def held_in(self, part: Part) -> list[Held]:
        return [held for held in self.held if held.process is part.process]

    def loaders(self) -> list[RunningLoader]:
        running: dict[tuple[int, ...], RunningLoader] = {}
        for process in self.run.processes:
            for loader in process.loaders:
                pids = tuple(pid for pid in loader.pids if pid in self.moment.reading.shares)
                if pids and (pids not in running or loader.batch_bytes):
                    running[pids] = RunningLoader(process, loader, pids)
        return list(running.values())

    def saving(self, part: Part, size: int, is_untouched: Callable[[Pass], bool]) -> int:
        """Freeing `size` lowers the peak only as far as the highest pass that the fix leaves as it is."""
        if part.layout.small is None or self.failed:
            return size
        passes = list(part.process.passes)
        if self.run.launch.block:  # what it began with and then dropped is, as a rule, the same fault's last run
            passes = [each for each in passes if each.tick or each.top > each.floor * ABOVE_THE_START]
        highest = max((each.top for each in passes if is_untouched(each)), default=0)
        return max(0, min(size, part.live - highest))


def growth(held: Held) -> Growth:
    steps, passes = len({block.step for block in held.blocks}), len({block.tick for block in held.blocks})
    in_steps = steps * steps > passes
    if (count := steps if in_steps else passes) >= 3:
        return Growth(held.size / count, count, in_steps)
    (first, earliest), (last, latest) = held.history[0], held.history[-1]
    return Growth(latest.size, last.tick - first.tick, first=earliest.size)
