"""The trials of `sweep --largest` over a prompt's length, and the time of a trial of jobs that have no end.

Exits 1 if a target is missed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ENDLESS = HERE.parent / "tests" / "jobs" / "cuda" / "endless.py"
MOST_TRIALS = 6  # with the one that confirms the answer
SEARCHES = [
    ("rtx-4090", "sdpa"),
    ("a100-40gb", "sdpa"),
    ("l40s", "sdpa"),
    ("rtx-4090", "eager"),
    ("h100-80gb", "eager"),
]
# Each with its card, and the phases that its trial must see.
WITHOUT_END = {
    "a loop": ("t4", [ENDLESS, "forever"], "training"),
    "a loop that evaluates every 500 steps": ("t4", [ENDLESS, "evaluates"], "training, evaluation"),
    "7B": ("h100-80gb", [HERE / "finetune_7b.py", 10**9], "training"),
    "the Trainer": ("t4", [ENDLESS, "trainer"], "training, evaluation"),
    "Lightning": ("t4", [ENDLESS, "lightning"], "training, evaluation"),
}


def timed(folder: str, verb: str, *arguments: object) -> tuple[float, dict]:
    began = time.monotonic()
    command = [sys.executable, "-m", "whyoom", verb, "--json", "report.json", "--out", "out", *map(str, arguments)]
    subprocess.run(command, cwd=folder, capture_output=True)
    return time.monotonic() - began, json.loads(Path(folder, "report.json").read_text())


def search(python: Path, card: str, attention: str) -> bool:
    options = ["--gpu", card, "--vary", "tokens=1024..131072", "--largest", "tokens"]
    with tempfile.TemporaryDirectory() as folder:
        seconds, sweep = timed(folder, "sweep", *options, "--", python, HERE / "long_prompt.py", "{tokens}", attention)
        trials = len(list(Path(folder, "out").glob("cell-*")))
        second_runs = len(list(Path(folder, "out").glob("cell-*/*/need")))
    (found,) = sweep["largest"]
    print(f"{card}, {attention}: {trials} trials and {second_runs} second runs in {seconds:.0f} s; ", end="")
    print(f"{found['value']} fits and {found['too_large']} does not", flush=True)
    return found["value"] is not None and trials <= MOST_TRIALS


def stop(python: Path, name: str) -> bool:
    card, job, phases = WITHOUT_END[name]
    with tempfile.TemporaryDirectory() as folder:
        seconds, report = timed(folder, "run", "--gpu", card, python, *job)
    print(f"{name}: {seconds:.0f} s. {report['outcome']['summary']}", flush=True)
    return report["outcome"]["stopped_by"] == "repetition" and f"({phases})" in report["outcome"]["summary"]


def main(python: Path, only: list[str]) -> bool:
    met = []
    if only in ([], ["largest"]):
        met += [search(python, card, attention) for card, attention in SEARCHES]
    if only in ([], ["endless"]):
        met += [stop(python, name) for name in WITHOUT_END]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:]))
