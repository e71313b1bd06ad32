"""Makes what the fuzzers start from: `seeds.py FOLDER [NAME...]` records small jobs, and writes out sample logs."""

import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from conftest import CUDA_PYTHON, JOBS, ROOT, TWO_RANKS, Bench
from messages import WORDINGS, own, smi, torch, traceback
from test_log_forms import DRESSES, MESSAGE

FAULTY, CUDA = JOBS / "faulty", JOBS / "cuda"
ON_THE_HOST = (
    "closure_cycle",
    "deep_queue",
    "hidden_state",
    "holes_in_the_heap",
    "inference_with_grad",
    "kept_checkpoint",
    "kept_trials",
    "last_error",
    "last_outputs",
    "list_of_records",
    "logged_records",
    "long_sample",
    "numpy_slices",
    "widened_images",
)
SAID = f"import sys; sys.exit({torch()!r})"


def on_a_card(card: str, *options: str) -> list[object]:
    return ["--gpu", card, *options, CUDA_PYTHON]


COMMANDS: dict[str, list[object]] = {
    **{name: [FAULTY / f"{name}.py"] for name in ON_THE_HOST},
    "killed": ["--limit", "330MiB", FAULTY / "closure_collects.py"],
    "refused": [sys.executable, "-c", "kept = b'x' * (80 << 20); bytes(1 << 50)"],
    "said": [sys.executable, "-c", SAID],
    "ranks": [sys.executable, *TWO_RANKS, JOBS / "ranks.py", "--leak", 1, "--raise", 1],
    "finalizers": ["Rscript", ROOT / "examples" / "finalizers.R"],
    "fragments": [*on_a_card("t4", "--gpu-memory", "1GiB"), CUDA / "fragments.py"],
    "graphs": [*on_a_card("t4", "--gpu-memory", "320MiB"), FAULTY / "metric_graphs.py", "--cuda"],
    "logits": [*on_a_card("t4", "--gpu-memory", "12GiB"), CUDA / "giants.py", "logits"],
    "activations": [
        *on_a_card("t4", "--gpu-memory", "2GiB"),
        CUDA / "classifier.py",
        "--model=resnet18",
        "--batch=128",
    ],
    "state": [*on_a_card("t4", "--gpu-memory", "9GiB"), CUDA / "wide_model.py"],
    "workspace": [*on_a_card("a100-40gb"), CUDA / "convolved.py", "loop"],
    "pinned": [*on_a_card("t4"), CUDA / "pinned.py", "lengths"],
    "gathered": [*on_a_card("t4:4"), CUDA / "gathered.py"],
    "stray": [*on_a_card("a100-40gb:2"), *TWO_RANKS, CUDA / "stray.py"],
}


def record(name: str, into: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        result = Bench(Path(scratch)).run("--out", "out", *COMMANDS[name])
        if result.report:
            shutil.move(Path(scratch, "out"), into)
        print(f"{name}: {result.causes if result.report else result.stderr}", flush=True)


def logs() -> list[str | bytes]:
    stack = traceback(("train.py", 9, "<module>", "main()"), ("train.py", 4, "main", "model(batch).backward()"))
    tables = [smi([15000, 900], [(0, 7, 14000), (0, 8, 900), (1, 7, None)], old=old) for old in (False, True)]
    return [
        *(message for message, _, _ in WORDINGS.values()),
        *(dress(MESSAGE) for dress in DRESSES.values()),
        *tables,
        stack + torch(rest=own("9.00 GiB") + "Process 7 has 6.00 GiB memory in use. ") + "\n" + tables[0],
    ]


def main(folder: Path, names: list[str]) -> None:
    for kind in ("logs", "recordings"):
        (folder / kind).mkdir(parents=True, exist_ok=True)
    for number, log in enumerate(logs()):
        (folder / "logs" / str(number)).write_bytes(log.encode() if isinstance(log, str) else log)
    for name in names or COMMANDS:
        if not (folder / "recordings" / name).exists():
            record(name, folder / "recordings" / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
