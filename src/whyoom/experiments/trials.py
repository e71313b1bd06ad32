"""Runs one job in trial after trial, each with its own remedies and patches, and reads what happened."""

import contextlib
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from whyoom.errors import WhyoomError
from whyoom.experiments.proof import gathering
from whyoom.experiments.proof.results import Results
from whyoom.ledger.process import Place
from whyoom.ledger.run import Run
from whyoom.record.events import Source
from whyoom.redaction import printable, redact_code, redact_message
from whyoom.report.build import build, places
from whyoom.report.model import Report
from whyoom.supervisor import folder, launch
from whyoom.supervisor.signals import pending_interruption
from whyoom.supervisor.sources import LONGEST_LINE, read_lines
from whyoom.supervisor.supervise import Options, Supervisor
from whyoom.supervisor.trial import STDERR, STDOUT, Plan, reads
from whyoom.supervisor.trial.scratch import Scratch

LAST_LINES, LAST_BYTES = 8, 8192  # enough for the end of a traceback

_CUT_SHORT = {
    "out_of_memory": "ran out of memory",
    "stopped": "was stopped before its end",
    "failed": "failed",
    "unknown": "did not reach its end",
}


class Interrupted(Exception):
    def __init__(self, signal: int) -> None:
        self.signal = signal


@dataclass(frozen=True)
class Treatment:
    remedies: tuple[str, ...] = ()
    edits: Mapping[Path, bytes] = field(default_factory=dict)
    # For each copy that the edits store: its holder, and edits that store nonsense there instead.
    spoiled: tuple[tuple[str, Mapping[Path, bytes]], ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Bounds:
    steps: int | None
    seconds: float


@dataclass(frozen=True)
class Measured:
    treatment: Treatment
    bounds: Bounds
    run: Run
    report: Report
    results: Results
    last_words: list[str]  # the end of its output
    read: list[str]  # the paths that it opened, if the plan asked for them

    @property
    def timed_out(self) -> bool:
        return self.run.end is not None and self.run.end.stopped_by == "time"

    @property
    def ran_out(self) -> bool:
        return self.report.outcome.status == "out_of_memory"

    @property
    def failed(self) -> bool:
        return self.report.outcome.status in ("failed", "unknown")

    @property
    def passes(self) -> int:
        """How far it got, more finely than in steps."""
        return max((process.passes[-1].tick for process in self.run.processes if process.passes), default=0)

    @property
    def seconds_per_step(self) -> float | None:
        """The median, which leaves out warming up, evaluation and the probe's looks. A virtual card has none."""
        busiest = max(self.run.processes, key=lambda process: len(process.passes), default=None)
        if busiest is None or self.run.launch.card:
            return None
        passes = [each for each in busiest.passes if each.tick]
        trains = any(each.step for each in passes)
        starts = {each.step if trains else each.tick: each.time for each in reversed(passes)}
        gaps = [(end - start) / (last - first) for (first, start), (last, end) in pairwise(sorted(starts.items()))]
        return statistics.median(gaps) if gaps else None

    def stack_at_peak(self, pool: str) -> list[Place]:
        """The user's calls that led to the model at that pool's peak or failure, the innermost first."""
        gpu = next((gpu for gpu in self.run.gpus if gpu.name == pool), None)
        moment = self.run.moment_of(gpu) if gpu else self.run.moment
        for part in moment.parts if moment else ():
            if current := part.process.pass_at(part.layout.tick):
                return list(part.process.places(current.site))
        return []


class Trials:
    def __init__(self, command: list[str], out: Path | None, options: Options, plan: Plan) -> None:
        """`options` and `plan` are what every trial shares."""
        self.command, self.options, self.plan = command, options, plan
        self.folder, unused = folder.create(out, launch.resolve(command))
        unused.rmdir()  # each trial has a recording of its own in there
        self.count = 0

    def measure(self, name: str, treatment: Treatment, bounds: Bounds) -> Measured:
        if signal := pending_interruption():
            raise Interrupted(signal)
        self.count += 1
        return measure(self.command, self.folder / f"{self.count}-{name}", self.options, self.plan, treatment, bounds)


def measure(
    command: list[str], out: Path, options: Options, plan: Plan, treatment: Treatment, bounds: Bounds
) -> Measured:
    """One trial, recorded in `out`."""
    remedies = options.remedies + treatment.remedies
    options = replace(options, steps=bounds.steps, seconds=bounds.seconds, remedies=remedies)
    results = Results()

    def inspect(written: dict[Path, Path]) -> None:
        gathering.read_files(written, results)

    with contextlib.closing(Scratch()) as scratch:
        kept = scratch.new_folder()
        plan = replace(plan, results=kept, edits=treatment.edits, inspect=inspect if plan.compared else None)
        supervisor = Supervisor(command, out, options, plan)
        end = supervisor.supervise()
        if supervisor.interrupted_by:
            raise Interrupted(supervisor.interrupted_by)
        run = Run(supervisor.read_back(end))
        if run.cut_off_by:
            raise WhyoomError(f"cannot record into {out}: {run.cut_off_by}; name another folder with --out")
        report = build(run, printable(str(supervisor.recording)))
        if plan.compared:
            results.cut_short = _CUT_SHORT.get(report.outcome.status)
            gathering.read_output(kept, results)
        last_words = _end_of(kept / STDERR) or _end_of(kept / STDOUT)
        read = reads.listed(kept, run.launch.copied_to)
    _quote_sources(report, supervisor, treatment)
    return Measured(treatment, bounds, run, report, results, last_words, read)


def _end_of(file: Path) -> list[str]:
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - LAST_BYTES))
        lines = stream.read().decode(errors="replace").splitlines()
    return [redact_message(line) for line in [line for line in lines if line.strip()][-LAST_LINES:]]


def _quote_sources(report: Report, supervisor: Supervisor, treatment: Treatment) -> None:
    """As the job saw them: in a file that was patched, lines have moved."""
    for where in places(report):
        patched = treatment.edits.get(Path(where.file).resolve())
        if patched is None:
            sources = read_lines([(where.file, where.line)], supervisor.launch)
        else:
            lines = (
                line.decode(errors="replace").strip() for line in patched.splitlines()[where.line - 1 : where.line]
            )
            sources = [Source(where.file, where.line, redact_code(line)[:LONGEST_LINE]) for line in lines]
        for source in sources:
            supervisor.recorder.write(source, "head")
            where.source = source.text
