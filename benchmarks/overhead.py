"""CPU time of each loop, bare and under whyoom, supervisor and report included.

Runs alternate, and medians are compared. Exits 1 if whyoom adds more than its allowance.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

STEPS = {"transformer": 5000, "conv": 1500}
ALLOWED_SECONDS, ALLOWED_SHARE = 1.5, 0.05


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(script: Path, loop: str, steps: int, rounds: int) -> bool:
    job = [sys.executable, str(script), loop, str(steps)]
    pairs = [(cpu_seconds(job), cpu_seconds([sys.executable, "-m", "whyoom", "run", *job])) for _ in range(rounds)]
    bare, observed = (statistics.median(times) for times in zip(*pairs, strict=True))
    extras = [with_whyoom - without for without, with_whyoom in pairs]
    allowed = ALLOWED_SECONDS + bare * ALLOWED_SHARE
    print(
        f"{loop:<12}{steps:>5} steps  bare {bare:5.2f} s  whyoom {observed:5.2f} s  extra {observed - bare:+.2f} s "
        f"(pairs {min(extras):+.2f} to {max(extras):+.2f}; allowed {allowed:.2f})",
        flush=True,
    )
    return observed - bare <= allowed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--script", type=Path, default=Path(__file__).with_name("loops.py"))
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    runs = [("transformer", 1), *STEPS.items()]  # one step shows the fixed cost
    within = [compare(options.script.resolve(), loop, steps, options.rounds) for loop, steps in runs]
    return 0 if all(within) else 1


if __name__ == "__main__":
    sys.exit(main())
