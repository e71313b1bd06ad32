"""CPU time of each loop, bare and under whyoom, supervisor and report included.

On a shared machine, one run can take half as long again as the next. So the two run at once on one
core, where they meet the same conditions. That doubles the wall time, and with it the supervisor's
sampling, so the figure errs on the high side. Exits 1 if whyoom adds more than its allowance.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = {"transformer": 4000, "conv": 700}
ALLOWED_SECONDS, ALLOWED_SHARE = 1.5, 0.05


def side_by_side(*commands: list[str]) -> list[float]:
    """The CPU seconds of each command, with its descendants."""
    with tempfile.TemporaryDirectory() as folder:
        quiet = subprocess.DEVNULL
        jobs = [subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) for command in commands]
        seconds = []
        for job in jobs:
            _, job.returncode, usage = os.wait4(job.pid, 0)
            if job.returncode:
                sys.exit(f"failed: {job.args!r}")
            seconds.append(usage.ru_utime + usage.ru_stime)
    return seconds


def compare(script: Path, loop: str, steps: int, rounds: int) -> bool:
    job = [sys.executable, str(script), loop, str(steps)]
    pairs = [side_by_side(job, [sys.executable, "-m", "whyoom", "run", *job]) for _ in range(rounds)]
    extras = [with_whyoom - without for without, with_whyoom in pairs]
    bare, extra = statistics.median(without for without, _ in pairs), statistics.median(extras)
    allowed = ALLOWED_SECONDS + bare * ALLOWED_SHARE
    print(
        f"{loop:<12}{steps:>5} steps  bare {bare:5.2f} s  extra {extra:+.2f} s "
        f"(pairs {min(extras):+.2f} to {max(extras):+.2f}; allowed {allowed:.2f})",
        flush=True,
    )
    return extra <= allowed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--script", type=Path, default=Path(__file__).with_name("loops.py"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    runs = [("transformer", 1), *STEPS.items()]  # one step shows the fixed cost
    within = [compare(options.script.resolve(), loop, steps, options.rounds) for loop, steps in runs]
    return 0 if all(within) else 1


if __name__ == "__main__":
    sys.exit(main())
