"""How much host memory the tree uses: its proportional set size, plus shared memory that it keeps.

Resident sizes cost microseconds but count a shared page once for each process. Proportional sizes
are right but cost 10 ms a gigabyte. So the tree is weighed now and then, and each sample carries
the last weighing forward by what the resident sizes have done since.
"""

import mmap
import time
from dataclasses import dataclass

from whyoom.base.units import MIB
from whyoom.observe.supervisor import procfs, shared
from whyoom.observe.supervisor.pace import Pace
from whyoom.observe.supervisor.tree import Process, Tree
from whyoom.record.events import Sample, Usage

# A weighing is due when sharing may have changed by this much of the total.
DRIFT, LEAST_DRIFT = 0.01, 2 * MIB
MOST_FREED = 0.03  # of the tree's anonymous memory during a weighing, for it to stand
STALE_SECONDS = 10.0
# A loader's workers take a fault for each page of each batch, and copy nothing. So each weighing that finds the
# estimate right doubles the time for which faults alone call for no other.
LEAST_PATIENCE, MOST_PATIENCE = 0.1, 3.0


@dataclass
class _Fork:
    """A forked process as it was first seen, and as it was last weighed."""

    first_anon: int
    anon: int
    share: int = 0
    copied: int = 0
    faults: int = 0


class Meter:
    def __init__(self, tree: Tree) -> None:
        self.files = shared.SharedFiles()
        self._highest = 0
        self.other_shared: dict[int, int] = {}  # by pid: what it maps of shared memory that is in no known file
        self._tree = tree
        self._forks: dict[int, _Fork] = {}
        self._weighing, self._counting = Pace(0.4, 0.004), Pace(0.2, 0.002)
        self._weighed_at, self._weighed_pids = 0.0, {0}
        self._file_share = self._largest_file = self._shared_share = self._largest_shared = 0
        self._latest_file, self._patience = 0, 0.0
        self._shm_used = shared.used()

    def sample(self, exact: bool = False, steady: bool = False) -> Sample:
        processes = self._tree.refresh()
        self._forks = {
            process.pid: self._forks.get(process.pid) or _Fork(process.resident.anon, process.resident.anon)
            for process in processes
            if process.forked
        }
        sample = self._estimate(processes)
        drift = max(sample.total * DRIFT, LEAST_DRIFT)
        may_weigh = self._weighing.is_due(steady and sample.total <= self._highest)
        if exact or (may_weigh and self._may_have_drifted(processes, drift)):
            with self._weighing.spending():
                self._weigh(processes)
                self._count_files(processes)
            estimated, sample = sample, self._estimate(processes)
            was_right = abs(_shares(sample) - _shares(estimated)) < drift
            self._patience = min(max(self._patience * 2, LEAST_PATIENCE), MOST_PATIENCE) if was_right else 0.0
        elif self._shm_needs_counting(sample, drift, steady):
            with self._counting.spending():
                self._count_files(processes)
            sample = self._estimate(processes)
        self._highest = max(self._highest, sample.total)
        return sample

    def _estimate(self, processes: list[Process]) -> Sample:
        usages = []
        for process in processes:
            mark, anon, file, mapped = process.resident
            fork = self._forks.get(process.pid)
            share = max(0, fork.share + anon - fork.anon) if fork else anon
            usages.append(
                Usage(process.pid, share, anon, file, mapped, mark, fork.copied if fork else 0, process.forked)
            )
        # Processes of one job map the same files, so only the one that maps most can add to them.
        largest_file, largest_shared = _largest(processes)
        files = max(0, self._file_share + largest_file - self._largest_file)
        used = shared.used()
        gone = min(self.files.in_shm, max(0, self._shm_used - used))
        kept = (
            sum(self.files.sizes.values()) - gone + sum(self.other_shared.get(process.pid, 0) for process in processes)
        )
        mapped = max(largest_shared, self._shared_share + largest_shared - self._largest_shared - gone)
        return Sample(time.monotonic(), usages, files, max(kept, mapped), self.files.in_shm - gone, used)

    def _shm_needs_counting(self, sample: Sample, drift: float, steady: bool) -> bool:
        """Others use /dev/shm too, so a rise is only believed once it is found in the job's own files."""
        change = sample.shm_used - self._shm_used
        return abs(change) > drift / 2 and (sample.total + change > self._highest or self._counting.is_due(steady))

    def _may_have_drifted(self, processes: list[Process], drift: float) -> bool:
        largest_file, largest_shared = _largest(processes)
        # Imports map new files all the time, so wait for a pause in them.
        paused, self._latest_file = abs(largest_file - self._latest_file) < LEAST_DRIFT / 8, largest_file
        if (
            abs(largest_file - self._largest_file) > (drift if paused else max(drift, self._largest_file / 2))
            or largest_shared - sum(self.files.sizes.values()) > self._shared_share + drift
        ):
            return True
        large = {process.pid for process in processes if process.resident.anon > drift}
        if large != self._weighed_pids & large or time.monotonic() > self._weighed_at + STALE_SECONDS:
            return True
        if self._forks and self._weighed_pids - {process.pid for process in processes}:
            return True
        if time.monotonic() < self._weighed_at + self._patience:
            return False
        # Copying an inherited page changes no resident size, but it does take a fault.
        faults = [
            identity.faults - fork.faults for pid, fork in self._forks.items() if (identity := procfs.identity(pid))
        ]
        return sum(faults) * mmap.PAGESIZE > drift

    def _weigh(self, processes: list[Process]) -> None:
        before, file_before = [process.resident.anon for process in processes], _largest(processes)[0]
        weights = {process.pid: weight for process in processes if (weight := procfs.shares(process.pid))}
        # One that left meanwhile has handed its share to those read after it.
        if not weights or not all(process.refresh() for process in processes):
            return
        # So has one that freed pages which forks share.
        freed = sum(max(0, anon - process.resident.anon) for anon, process in zip(before, processes, strict=True))
        # In the middle of an unmapping, the region has gone from the weights while its pages are still counted.
        for anon, process in zip(before, processes, strict=True):
            weighed = weights[process.pid].resident_anon if process.pid in weights else 0
            freed += max(0, min(anon, process.resident.anon) - weighed - LEAST_DRIFT)
        if self._forks and freed > sum(weight.anon for weight in weights.values()) * MOST_FREED:
            return
        self._weighed_at, self._weighed_pids = time.monotonic(), set(weights)
        self._shared_share = sum(weight.shared for weight in weights.values())
        largest_file, self._largest_shared = _largest(processes)
        if abs(largest_file - file_before) < LEAST_DRIFT:  # or the weights may lack what was mapped in meanwhile
            self._file_share, self._largest_file = sum(weight.file for weight in weights.values()), largest_file
        # A parent answers for all of its pages, and its forks for whatever they add.
        forks = {pid: weights[pid] for pid in self._forks if pid in weights}
        added = sum(
            weight.anon if pid in forks else weight.anon - weight.resident_anon for pid, weight in weights.items()
        )
        private = sum(weight.private_anon for weight in forks.values())
        for pid, weight in forks.items():
            fork, identity = self._forks[pid], procfs.identity(pid)
            fork.anon, fork.faults = weight.resident_anon, identity.faults if identity else 0
            fork.share = max(0, weight.private_anon + (added - private) // len(forks))
            fork.copied = max(0, weight.private_anon - max(0, weight.resident_anon - fork.first_anon))

    def _count_files(self, processes: list[Process]) -> None:
        self.files.count(process.pid for process in processes)
        self._shm_used = shared.used()


def _shares(sample: Sample) -> int:
    return sum(usage.share for usage in sample.processes)


def _largest(processes: list[Process]) -> tuple[int, int]:
    return (
        max((process.resident.file for process in processes), default=0),
        max((process.resident.shared for process in processes), default=0),
    )
