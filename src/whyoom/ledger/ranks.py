"""The ranks of one run: how large each grew, how it ended, and when, by a clock that all nodes share."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

from whyoom.ledger.errors import is_an_echo, trouble_of
from whyoom.ledger.process import Process
from whyoom.ledger.readings import own_share
from whyoom.ledger.run import Run

# `echo` is an error that only says another rank has gone. A `killed` rank left no word: a signal ended it, whether
# the kernel's, its launcher's or its own crash's. `unknown` is on a node whose recording has no end.
Fate = Literal["finished", "stopped", "out_of_memory", "failed", "echo", "killed", "unknown"]
IN_STEP_BY = 3  # the pass by which ranks have waited for each other, so that its time is the same on every node
_OF_MEMORY = ("gpu", "gpu-driver", "pool", "host", "shm")


@dataclass(frozen=True)
class RankState:
    rank: int
    world: int
    node: str
    pids: frozenset[int]  # with its loaders' workers
    fate: Fate
    error: str | None
    steps: int | None
    host_bytes: int | None  # the most that its own process had
    gpu: str | None
    gpu_bytes: int | None
    since_launch: float  # seconds, until it ended or was last seen
    since_in_step: float | None


def ranks_of(run: Run) -> list[RankState]:
    """Empty for a job of one process."""
    peaks, seen = _peaks(run)
    world = max((process.rank.world for process in run.processes if process.rank), default=0)
    claims: dict[int, list[Process]] = defaultdict(list)
    for process in run.processes:
        if process.rank and process.rank.world == world > 1:
            claims[process.rank.rank].append(process)
    if not claims and (task := run.launch.task):
        claims[task.number], world = run.processes, task.count

    def standing(process: Process) -> tuple[bool, float]:
        """After a restart the last attempt stands. Launchers and workers may claim a rank too, but run no model."""
        return (True, process.started) if len(process.passes) > 1 else (False, peaks[process.pid])

    mains = {rank: max(processes, key=standing, default=None) for rank, processes in sorted(claims.items())}
    largest = max(filter(None, mains.values()), key=lambda process: peaks[process.pid], default=None)
    states = [
        _state(run, rank, world, process, peaks, seen, _fate(run, process, len(mains) == 1, process is largest))
        for rank, process in mains.items()
    ]
    if run.left_out and not run.left_out.doubt and len(states) == 2:
        states[1:1] = [replace(states[-1], rank=rank) for rank in range(1, world - 1)]
    return states


def _peaks(run: Run) -> tuple[dict[int, int], dict[int, float]]:
    peaks, seen = defaultdict[int, int](int), dict[int, float]()
    for sample in run.samples:
        for usage in sample.processes:
            peaks[usage.pid], seen[usage.pid] = max(peaks[usage.pid], usage.share), sample.time
    for process in run.processes:
        peaks[process.pid] = max([peaks[process.pid], *map(own_share, process.peak_layouts)])
    return peaks, seen


def _state(
    run: Run, rank: int, world: int, process: Process | None, peaks: dict[int, int], seen: dict[int, float], fate: Fate
) -> RankState:
    launch = run.launch
    if process is None:  # it was over before it could be sampled
        return RankState(rank, world, launch.node, frozenset(), fate, None, None, None, None, None, 0.0, None)
    cards = [
        (each.most_reserved + gpu.context(each), gpu.name)
        for gpu in run.gpus
        for each in gpu.processes
        if each.pid == process.pid
    ]
    gpu_bytes, gpu = max(cards, default=(None, None))
    last = process.exit or (process.passes[-1] if process.passes else None)
    ended = process.exit.time if process.exit else max(seen.get(process.pid, launch.time), last.time if last else 0)
    in_step = next((each.time for each in process.passes if each.tick == IN_STEP_BY), None)
    return RankState(
        rank,
        world,
        launch.node,
        frozenset([process.pid, *(pid for loader in process.loaders for pid in loader.pids)]),
        fate,
        process.exit.error if process.exit else None,
        (last.step or None) if last else None,
        peaks[process.pid] or None,
        gpu,
        gpu_bytes,
        ended - launch.time,
        None if in_step is None else ended - in_step,
    )


def _fate(run: Run, process: Process | None, is_alone: bool, is_largest: bool) -> Fate:
    ending, exit = run.ending, process.exit if process else None
    if ending.status in ("finished", "stopped"):
        return ending.status
    refused = ending.refused.process if ending.refused else ending.refusal[0] if ending.refusal else None
    if (refused and process and refused.pid == process.pid) or trouble_of(exit) in _OF_MEMORY:
        return "out_of_memory"
    if exit and exit.error:
        if is_an_echo(exit):
            return "echo"
        return "out_of_memory" if ending.ran_out_of and trouble_of(exit) else "failed"
    if ending.status == "unknown":
        return "finished" if exit else "unknown"
    # A kill for the node's memory is the doing of its largest process, which is also the one that the kernel picks.
    if ending.ran_out_of and (is_alone or (is_largest and ending.proof in ("limit", "kill", "full"))):
        return "out_of_memory"
    if is_alone and run.end and not run.end.signal and exit:
        return "failed"
    return "finished" if exit else "killed"


def first_to_fail(ranks: list[RankState]) -> RankState | None:
    """By what ended each, and only among equals by the time: an echo is never first, whatever its node's clock says."""
    in_step = all(rank.since_in_step is not None for rank in ranks)

    def time(rank: RankState) -> float:
        return (rank.since_in_step or 0.0) if in_step else rank.since_launch

    if own := [rank for rank in ranks if rank.fate in ("out_of_memory", "failed")]:
        return min(own, key=time)
    if not any(rank.fate in ("echo", "killed") for rank in ranks):
        return None
    silent = sorted((rank for rank in ranks if rank.fate in ("killed", "unknown")), key=time)
    if dead := [rank for rank in silent if rank.fate == "unknown"]:
        return dead[0] if any(rank.fate == "echo" for rank in ranks) or dead[0] is silent[0] else None
    return silent[0] if len(silent) == 1 or (silent and time(silent[0]) < time(silent[1])) else None
