"""Runs a trial in a process of its own: a supervisor takes over its process's signals, children and environment."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from whyoom.base.errors import WhyoomError, describe
from whyoom.base.redaction import redact_message, remember
from whyoom.observe.supervisor import inherited, procfs
from whyoom.trial.runner import Interrupted, Trial, run_trial
from whyoom.trial.sandbox import kernel
from whyoom.trial.spec import Spec

SHARE_OF_THE_FREE = 0.9  # the rest is what a job can take between two samples, before the kernel's killer wakes
# Not `-m`, under which a `random.py` in the working folder would be imported in place of the real one.
_PROGRAM = "import sys; sys.path[:] = filter(None, sys.path); import whyoom.trial.worker as w; w.main()"


@dataclass(frozen=True)
class Order:
    spec: Spec
    environment: dict[str, str]  # on top of the inherited one
    secrets: list[str]
    folder: Path  # the working one
    guarded: bool = False  # whyoom chose the job's size, so it is killed before it fills the machine
    confirms: bool = False  # an earlier trial, which must not stand in for it


Task = tuple[Order, Path]  # and where to record it
# Yields each task's index with its trial, in any order, and tells the second argument the index of each that starts.
Workers = Callable[[Sequence[Task], Callable[[int], None]], Generator[tuple[int, Trial], None, None]]


def run_here(tasks: Sequence[Task], starting: Callable[[int], None]) -> Generator[tuple[int, Trial], None, None]:
    for index, task in enumerate(tasks):
        starting(index)
        yield index, carry_out(task)


def carry_out(task: Task) -> Trial:
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as errors:
        command = [sys.executable, "-c", _PROGRAM]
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
        result: Trial | Exception = pickle.load(answer)
    if isinstance(result, Exception):
        raise result
    return result


def main() -> None:
    kernel.signal_at_parents_death(signal.SIGTERM)
    inherited.restore_locale()
    answer: Trial | Exception
    try:
        answer = _run(*pickle.load(sys.stdin.buffer))
    except Interrupted as interruption:
        answer = interruption
    except Exception as error:
        answer = WhyoomError(redact_message(describe(error)))
    pickle.dump(answer, sys.stdout.buffer)


def _run(order: Order, out: Path) -> Trial:
    try:
        os.chdir(order.folder)
    except OSError:
        raise WhyoomError(f"{os.uname().nodename} has no {order.folder}; every node needs the working folder") from None
    os.environ.update(order.environment, PWD=str(order.folder))
    remember(order.secrets)
    options = order.spec.options
    if order.guarded and not options.limit:
        options = replace(options, limit=int(procfs.sizes("/proc/meminfo")["MemAvailable"] * SHARE_OF_THE_FREE))
    trial = run_trial(replace(order.spec, options=options, captured=True, lists_reads=True), out, tell=bool)
    _ = trial.recording  # read now, so that it goes along: this may be another machine
    return trial
