"""Runs one job in trial after trial, each with its own remedies and patches, and reads what happened."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from whyoom.diagnose import engine
from whyoom.diagnose.finding import Finding
from whyoom.experiments.fix.proof import gathering
from whyoom.experiments.fix.proof.results import Results
from whyoom.ledger.run import Run
from whyoom.ledger.sites import Place
from whyoom.observe.supervisor import folder, launch
from whyoom.observe.supervisor.signals import pending_interruption
from whyoom.observe.supervisor.supervise import Supervised
from whyoom.report.build.run import build_and_quote
from whyoom.report.model import Report
from whyoom.trial.runner import Interrupted, run_trial, skipping_like
from whyoom.trial.spec import Spec

_CUT_SHORT = {
    "out_of_memory": "ran out of memory",
    "stopped": "was stopped before its end",
    "failed": "failed",
    "unknown": "did not reach its end",
}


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
    findings: list[Finding]  # those of the report, as data
    results: Results
    last_output: list[str]

    @property
    def timed_out(self) -> bool:
        return self.run.end is not None and self.run.end.stopped_by in ("time", "stall", "repetition")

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

    def stack_at_peak(self, pool: str) -> list[Place]:
        """The user's calls that led to the model at that pool's peak or failure, the innermost first."""
        gpu = next((gpu for gpu in self.run.gpus if gpu.name == pool), None)
        moment = self.run.moment_of(gpu) if gpu else self.run.moment
        for part in moment.parts if moment else ():
            if current := part.current:
                return list(part.process.sites.places(current.site))
        return []


class Trials:
    def __init__(self, spec: Spec, out: Path | None, tell: Callable[[str], None]) -> None:
        """`spec` is what every trial shares."""
        self.spec, self._tell, self._count = spec, tell, 0
        self.folder, unused = folder.create(out, launch.resolve(spec.command))
        unused.rmdir()  # each trial has a recording of its own in there

    def measure(
        self, name: str, doing: str, treatment: Treatment, bounds: Bounds, spec: Spec | None = None
    ) -> Measured:
        """`spec` is for a trial that differs from the others in more than its treatment."""
        if signal := pending_interruption():
            raise Interrupted(signal)
        self._count += 1
        self._tell(f"trial {self._count}: {doing}")
        spec = spec or self.spec
        remedies = {**spec.options.remedies, **{name: {} for name in treatment.remedies}}
        options = replace(spec.options, steps=bounds.steps, seconds=bounds.seconds, remedies=remedies)
        spec, results = replace(spec, options=options, edits=treatment.edits), Results()

        def inspect(job: Supervised, output: Path, written: dict[Path, Path]) -> None:
            results.cut_short = _CUT_SHORT.get(Run(job.read()).ending.status)
            gathering.read(output, written, results)

        out = self.folder / f"{self._count}-{name}"
        trial = run_trial(spec, out, self._tell, inspect if spec.compared else None)
        run = Run(trial.recording)
        if self.spec.skips_at is None:
            self.spec = skipping_like(self.spec, run.need or run)
        report, findings = build_and_quote(run, out, treatment.edits), engine.of_a_run(run)
        return Measured(treatment, bounds, run, report, findings, results, trial.last_output)
