"""One cell's trial, and the fresh process in which it is run and supervised, on this machine or another."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from whyoom.errors import WhyoomError
from whyoom.experiments.sweep.grid import Values
from whyoom.experiments.trials import Bounds, Interrupted
from whyoom.redaction import redact_message
from whyoom.report.sweep_model import Cell
from whyoom.supervisor.supervise import Options
from whyoom.supervisor.trial import Plan

# Not `-m`, under which a `random.py` in the working folder would be imported in place of the real one.
_WORKER = "import sys; sys.path[:] = filter(None, sys.path); import whyoom.experiments.sweep.worker as w; w.main()"


@dataclass(frozen=True)
class Order:
    values: Values  # as they may be shown
    command: list[str]
    environment: dict[str, str]
    secrets: list[str]
    folder: Path
    options: Options
    plan: Plan
    bounds: Bounds
    guarded: bool = False  # whyoom chose the value, so the job is killed before it fills the machine
    confirms: bool = False


Task = tuple[Order, Path]  # and where to record it
# Yields each task's index with its cell, in any order, and tells the second argument the index of each that starts.
Runner = Callable[[Sequence[Task], Callable[[int], None]], Generator[tuple[int, Cell], None, None]]


def run_here(tasks: Sequence[Task], starting: Callable[[int], None]) -> Generator[tuple[int, Cell], None, None]:
    for index, task in enumerate(tasks):
        starting(index)
        yield index, carry_out(task)


def carry_out(task: Task) -> Cell:
    """A supervisor takes over its process's signals, children and environment, so each has a process of its own."""
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as errors:
        command = [sys.executable, "-c", _WORKER]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=answer, stderr=errors) as worker:
            try:
                worker.communicate(pickle.dumps(task))
            finally:
                worker.terminate()  # which it passes on to the job, before it clears the sandbox away
                worker.wait()
        answer.seek(0)
        errors.seek(0)
        if worker.returncode:
            last = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise WhyoomError(f"a trial's supervisor ended with status {worker.returncode} {redact_message(last)}")
        result: Cell | str | int = msgspec.json.decode(answer.read(), type=Cell | str | int)
    if isinstance(result, str):
        raise WhyoomError(result)
    if isinstance(result, int):
        raise Interrupted(result)
    return result
