"""Wall time and host memory to predict fine-tuning, start to report. Exits 1 past a target."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parent / "examples"
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node"]


class Case(NamedTuple):
    cards: str
    arguments: list[str]
    rounds: int
    most_seconds: float
    most_bytes: float


CASES = {
    "7b": Case("h100-80gb", [str(HERE / "finetune_7b.py")], 5, 20, 2e9),
    "70b": Case("h100-80gb:8", [*TORCHRUN, "8", str(HERE / "finetune_70b.py")], 3, 45, float("inf")),
    "70b-64": Case("h100-80gb:64", [*TORCHRUN, "64", str(HERE / "finetune_70b.py")], 3, 120, 8e9),
    "gpt2": Case("a100-40gb", [str(HERE / "gpt2.py")], 3, float("inf"), float("inf")),
    "gpt2-compiled": Case("a100-40gb", [str(HERE / "gpt2.py"), "--compile"], 3, float("inf"), float("inf")),
    "flax": Case("h100-80gb:8", [str(HERE / "finetune_7b_flax.py")], 3, float("inf"), 4e9),
    "lora": Case("rtx-4090", [str(EXAMPLES / "finetune.py"), str(EXAMPLES / "llama-8b"), "--lora"], 3, 45, 3e9),
}
IN_PYTORCH_ALONE = ["7b", "70b", "70b-64", "gpt2", "gpt2-compiled"]
MOST_FOR_COMPILING = 2  # times the eager trial

# whyoom reports the job's host memory. This adds its own.
WHYOOM = """
import atexit, resource
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024))
from whyoom.cli import main
main()
"""


def predict(python: str, case: Case) -> tuple[float, int, str]:
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        command = [sys.executable, "-c", WHYOOM, "run", "--json", "report.json", "--gpu", case.cards]
        command += ["--for", "10m", python, *case.arguments]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        seconds = time.monotonic() - began
        report = json.loads(Path(folder, "report.json").read_text())
    if not report["prediction"]["complete"]:
        sys.exit(done.stderr)
    summary = f"{report['outcome']['summary']} Peak {report['prediction']['needs_bytes'] / 2**30:.1f} GiB."
    return seconds, report["pools"][0]["peak_bytes"] + int(done.stdout.split()[-1]), summary


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="an interpreter with PyTorch's CUDA build and transformers")
    parser.add_argument("--only", nargs="+", choices=CASES)
    parser.add_argument("--rounds", type=int)
    options = parser.parse_args()
    python, missed, medians = str(Path(options.python).absolute()), False, {}
    for name in options.only or IN_PYTORCH_ALONE:
        case = CASES[name]
        seconds, sizes, summaries = zip(
            *(predict(python, case) for _ in range(options.rounds or case.rounds)), strict=True
        )
        median = medians[name] = statistics.median(seconds)
        print(f"{name}: {summaries[0]}")
        print(f"{median:.1f} s ({min(seconds):.1f} to {max(seconds):.1f}), {max(sizes) / 1e9:.2f} GB", flush=True)
        missed |= median > case.most_seconds or max(sizes) > case.most_bytes
    if {"gpt2", "gpt2-compiled"} <= medians.keys():
        ratio = medians["gpt2-compiled"] / medians["gpt2"]
        print(f"compiled, it takes {ratio:.1f} times as long")
        missed |= ratio > MOST_FOR_COMPILING
    return missed


if __name__ == "__main__":
    sys.exit(main())
