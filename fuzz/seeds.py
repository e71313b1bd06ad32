"""Makes what the fuzzers start from: `seeds.py FOLDER [CASE...]` unpacks stored recordings, and writes sample logs."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

import recordings
from coverage_of_causes import COVERAGE
from dresses import DRESSES, MESSAGE
from messages import WORDINGS, own, smi, torch, traceback

CASES = [*(first for first, _, _ in COVERAGE.values()), "r.finalizers", "gpu.fragments", "gpu.metric_graphs.full"]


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
    for name in names or CASES:
        recordings.unpack(name, folder / "recordings" / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
