"""The time of `whyoom fit`, in plain trials of the same job. Exits 1 if the median is over the target."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MOST_TRIALS = 4
SMALL_CARD, JOB = ["--gpu", "t4", "--gpu-memory", "1GiB"], ROOT / "tests" / "jobs" / "plans" / "too_large.py"
CASES = {
    "the tutorial's": (["--gpu", "t4"], [ROOT / "examples" / "too_large.py"]),
    "7B": (["--gpu", "l40s"], [ROOT / "benchmarks" / "finetune_7b.py"]),
    **{
        kind: (SMALL_CARD, [JOB, kind])
        for kind in ("activations", "logits", "state", "gradients", "weights", "frozen", "long")
    },
}


def timed(verb: str, *arguments: object) -> tuple[float, dict]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        command = [sys.executable, "-m", "whyoom", verb, "--json", "report.json", *map(str, arguments)]
        subprocess.run(command, cwd=folder, capture_output=True)
        return time.monotonic() - began, json.loads(Path(folder, "report.json").read_text())


def main(python: str) -> int:
    ratios = []
    for name, (card, job) in CASES.items():
        (plain, _), (search, answer) = (timed(verb, *card, Path(python).absolute(), *job) for verb in ("run", "fit"))
        ratios.append(search / plain)
        levers = ", ".join(change["lever"] for change in answer["changes"])
        print(f"{name}: {search:.1f} s, {ratios[-1]:.2f} trials; fits: {answer['fits']}; {levers}", flush=True)
    print(f"median {statistics.median(ratios):.2f} trials ({min(ratios):.2f} to {max(ratios):.2f})")
    return statistics.median(ratios) > MOST_TRIALS


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
