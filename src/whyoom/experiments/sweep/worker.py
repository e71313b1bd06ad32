"""The process that supervises one cell. It reads a task, and writes the cell, an error's text or a signal's number."""

import os
import pickle
import signal
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from whyoom.errors import WhyoomError, describe
from whyoom.experiments.sweep import inputs
from whyoom.experiments.sweep.growth import add_growth
from whyoom.experiments.sweep.order import Order
from whyoom.experiments.trials import Interrupted, Treatment, measure
from whyoom.redaction import redact_message, redacted, remember
from whyoom.report.sweep_model import Cell
from whyoom.supervisor import inherited, procfs
from whyoom.supervisor.trial import kernel

SHARE_OF_THE_FREE = 0.9  # the rest is what a job can take between two samples, before the kernel's killer wakes


def main() -> None:
    kernel.signal_at_parents_death(signal.SIGTERM)
    inherited.restore_locale()
    answer: Cell | str | int
    try:
        answer = _measure(*pickle.load(sys.stdin.buffer))
    except Interrupted as interruption:
        answer = int(interruption.signal)
    except Exception as error:
        answer = redact_message(describe(error))
    sys.stdout.buffer.write(msgspec.json.encode(redacted(answer)))


def _measure(order: Order, out: Path) -> Cell:
    try:
        os.chdir(order.folder)
    except OSError:
        raise WhyoomError(f"{os.uname().nodename} has no {order.folder}; every node needs the working folder") from None
    os.environ.update(order.environment, PWD=str(order.folder))
    remember(order.secrets)
    options = order.options
    if order.guarded and not options.limit:
        options = replace(options, limit=int(procfs.sizes("/proc/meminfo")["MemAvailable"] * SHARE_OF_THE_FREE))
    measured = measure(order.command, out, options, replace(order.plan, lists_reads=True), Treatment(), order.bounds)
    inputs.hand_over(measured.read, out)
    add_growth(measured.run, measured.report)
    return Cell(
        order.values,
        measured.report,
        seconds_per_step=None if measured.failed or measured.ran_out else measured.seconds_per_step,
        last_output=measured.last_words if measured.failed else [],
    )
