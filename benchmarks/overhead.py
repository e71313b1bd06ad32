"""What whyoom costs a job, beside its peers. Exits 1 if a target is missed. docs/figures.md has the method."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from race import Lap, Reading, race

from whyoom.base.cards import CARDS
from whyoom.record.events import VirtualCard
from whyoom.trial.card import VirtualCards

HERE = Path(__file__).resolve().parent
MB, HOUR = 1e6, 3600
MOST_RATIO, MOST_FIXED, MOST_ADDED, MOST_SUPERVISOR, MOST_AN_HOUR = 1.02, 1.5, 30 * MB, 100 * MB, 10 * MB
FEW_STEPS = 3

# glibc otherwise hands memory back at moments that differ from run to run, which moves a bare job's time by 10%.
STEADY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30), "OMP_NUM_THREADS": "1"}


class Job(NamedTuple):
    loop: str
    trial_steps: int  # a few seconds' worth, from which a run's steps are worked out
    device: str = "cpu"
    scale: int = 1
    with_peers: bool = True
    seconds: float = 33

    @property
    def processes(self) -> int:
        return 1 + 2 * self.scale * (self.loop == "loader")


JOBS = {
    "transformer": Job("transformer", 1000),
    "conv": Job("conv", 200),
    "loader": Job("loader", 600),
    "card": Job("transformer", 1000, "cuda"),
    "10x-tensors": Job("transformer", 100, scale=10, with_peers=False),
    "10x-workers": Job("loader", 600, scale=10, with_peers=False),
    "10x-steps": Job("transformer", 1000, with_peers=False, seconds=330),
}


class Contest:
    def __init__(self, job: Job, options: argparse.Namespace, books: Path) -> None:
        self._job, self._options = job, options
        self._environment = {**os.environ, **STEADY}
        if job.device == "cuda":  # as if it were a real card: whyoom observes, and is not asked for a trial
            card = VirtualCard("a100-80gb", 80 << 30, CARDS["a100-80gb"].context)
            self._environment = VirtualCards(books, card).environment(self._environment)

    def run(self, steps: int, *tools: str) -> dict[str, Lap]:
        job, options = self._job, self._options
        python = options.cuda_python if job.device == "cuda" else sys.executable
        script = options.script if job.loop != "loader" and job.scale == 1 else HERE / "loops.py"
        arguments = [job.loop, str(steps), job.device, str(job.scale)]
        peer = ["env", f"PYTHONPATH={options.peers}", python, "-m"]
        commands = {
            "bare": [python, script, *arguments],
            "bare again": [python, script, *arguments],
            "whyoom": [sys.executable, "-m", "whyoom", "run", python, script, *arguments],
            "memray": [*peer, "memray", "run", "--follow-fork", "--output", "out.bin", script, *arguments],
            # Its profiling of GPUs would run torch.profiler too, and keep every event.
            "Scalene": [*peer, "scalene", "run", "--cpu-only", "--memory", script, "---", *arguments],
            "torch.profiler": [python, HERE / "torch_profiler.py", script, *arguments],
        }
        chosen = {name: list(map(str, commands[name])) for name in ("bare", *tools)}
        return race(chosen, self._environment, options.core)


def steady(tool: str, long: dict[str, Lap], shorts: list[dict[str, Lap]]) -> float:
    """Its time over the bare job's. Both scale with the machine's speed, so the short runs are scaled to the long."""
    start = median(short["bare"].seconds for short in shorts)
    fixed = median(short[tool].seconds / short["bare"].seconds for short in shorts) * start
    return (long[tool].seconds - fixed) / (long["bare"].seconds - start)


def show(name: str, values: list[float], form: str, most: float | None = None) -> bool:
    middle = median(values)
    spread = f" ({min(values):{form}} to {max(values):{form}})" * (len(values) > 1)
    print(f"  {name:<42}{middle:>8{form}}{spread}{'  MISSED' * (most is not None and middle > most)}", flush=True)
    return most is None or middle <= most


def measure(name: str, job: Job, contest: Contest, rounds: int, with_peers: bool) -> bool:
    shorts = [contest.run(FEW_STEPS, "whyoom") for _ in range(3)]
    working = contest.run(job.trial_steps)["bare"].seconds - min(short["bare"].seconds for short in shorts)
    steps = int(job.trial_steps * job.seconds / working)
    longs = [contest.run(steps, "whyoom") for _ in range(1 if name == "10x-steps" else rounds)]
    bares, laps = [long["bare"] for long in longs], [long["whyoom"] for long in longs]
    halves = [(lap.at(0.5), lap.at(0.95)) for lap in laps]
    print(f"{name}, {steps:,} steps")
    show("bare, s", [bare.seconds for bare in bares], ".1f")
    met = [
        show("steady CPU time, times bare", [steady("whyoom", long, shorts) for long in longs], ".3f", MOST_RATIO),
        show("supervisor, % of a core, second half", [_rate(a, b, "own_seconds") * 100 for a, b in halves], ".2f"),
        show("fixed cost, s", [short["whyoom"].seconds - short["bare"].seconds for short in shorts], ".2f", MOST_FIXED),
    ]
    for share, when in ((0.5, "halfway"), (0.95, "at the end")):
        added = [lap.at(share).job_bytes - bare.at(share).job_bytes for lap, bare in zip(laps, bares, strict=True)]
        met.append(show(f"added to the job {when}, MB", [each / MB for each in added], ".1f", MOST_ADDED / MB))
        own = [lap.at(share).own_bytes / MB for lap in laps]
        met.append(show(f"supervisor {when}, MB", own, ".1f", MOST_SUPERVISOR / MB))
    hour = [
        (lap.written + _rate(a, b, "written") * HOUR) / job.processes for lap, (a, b) in zip(laps, halves, strict=True)
    ]
    show("recording, MB", [lap.written / MB for lap in laps], ".1f")
    met.append(show("with an hour more at its rate, a process", [each / MB for each in hour], ".1f", MOST_AN_HOUR / MB))
    if with_peers and job.with_peers:
        peers = ("bare again", "memray", "Scalene", "torch.profiler")
        short, long = contest.run(FEW_STEPS, *peers), contest.run(steps, *peers)
        for peer in peers:
            show(f"{peer}, times bare; wrote {long[peer].written / MB:.0f} MB", [steady(peer, long, [short])], ".3f")
    return all(met)


def _rate(first: Reading, last: Reading, field: str) -> float:
    return (getattr(last, field) - getattr(first, field)) / (last.time - first.time)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; all by default")
    parser.add_argument("--script", type=os.path.abspath, default=HERE / "loops.py", help="for transformer and conv")
    parser.add_argument("--cuda-python", type=os.path.abspath, default=Path(sys.prefix, "cuda", "bin", "python"))
    parser.add_argument("--peers", type=os.path.abspath, help="a folder into which memray and Scalene are installed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--core", type=int, default=max(os.sched_getaffinity(0)))
    options = parser.parse_args()
    if unknown := set(options.jobs) - JOBS.keys():
        parser.error(f"there is no job {min(unknown)}")
    met = []
    for name in options.jobs or JOBS:
        with tempfile.TemporaryDirectory() as books:
            contest = Contest(JOBS[name], options, Path(books))
            met.append(measure(name, JOBS[name], contest, options.rounds, options.peers is not None))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
