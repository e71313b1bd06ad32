"""A smaller batch with more accumulation: the Trainer's own, or else through the job's options."""

from collections.abc import Iterator
from typing import NamedTuple

from whyoom.cures.levers import flag
from whyoom.record.plan import Accumulate, Change, Results
from whyoom.record.terms import DRAWS, keeps_the_last_batch
from whyoom.record.trace import Job

MOST_TRIED = 8  # divisors of a batch


class SmallerBatch(NamedTuple):
    changes: tuple[Change, ...]
    results: Results
    pieces: int
    accumulates: bool


def smaller_batches(job: Job) -> Iterator[SmallerBatch]:
    trainer, option = job.trainer, flag.batch_option(job)
    if trainer and trainer.objection in ("", DRAWS):
        draws = trainer.objection == DRAWS
        for pieces in _divisors(trainer.batch):
            if keeps_the_last_batch(
                trainer.samples, trainer.batch, pieces, trainer.ranks, trainer.drops_the_last, trainer.is_a_mean
            ):
                yield SmallerBatch((Accumulate(pieces, draws),), "changed" if draws else "rounding", pieces, True)
    elif option:  # nothing shows how the job weighs its pieces
        for pieces in _divisors(int(option.value or 0)):
            flags = flag.for_a_smaller_batch(job, pieces)
            yield SmallerBatch(flags, "changed", pieces, accumulates=len(flags) > 1)


def _divisors(batch: int) -> list[int]:
    divisors = [pieces for pieces in range(2, batch + 1) if batch % pieces == 0]
    return divisors[::-1][:: len(divisors) // MOST_TRIED + 1][::-1]
