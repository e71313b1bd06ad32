"""The search of `whyoom fix`: one cure at a time, on top of those that helped.

A cure may remove its waste and leave the peak where it was, because another fault is as high. Such a trial is a
foothold: once nothing helps by itself, the search goes on from there, and keeps it only if a further cure helps.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from whyoom.base.errors import WhyoomError
from whyoom.base.units import counted
from whyoom.experiments.fix import gain
from whyoom.experiments.fix.candidates import Cure, cures
from whyoom.experiments.fix.files import Files
from whyoom.experiments.fix.measured import Bounds, Measured, Treatment, Trials
from whyoom.experiments.fix.proof import ON_A_VIRTUAL_CARD, Spoiled, prove
from whyoom.experiments.fix.proof.results import Results
from whyoom.report.model.fix import Attempt, Proof
from whyoom.trial.spec import SECONDS

MOST_ATTEMPTS = 12  # each may take minutes
PATIENCE = 3  # times the first trial's allowance, for a later one to get as far


@dataclass(frozen=True)
class _Foothold:
    trial: Measured
    attempts: tuple[Attempt, ...] = ()  # that led here from the best trial


class Search:
    def __init__(self, trials: Trials, files: Files) -> None:
        self._trials, self._files = trials, files
        self._bounds = Bounds(trials.spec.options.steps, trials.spec.options.seconds or SECONDS)
        self.attempts: list[Attempt] = []
        self.proof: Proof | None = None
        self.gave_up = False
        self._barred: set[object] = set()  # cures that did harm, which no other cure will mend
        self._tried: list[Treatment] = []
        self._plain_again: Measured | None = None
        self.before = self.best = self._trials.measure("plain", "the job as it is", Treatment(), self._bounds)

    def run(self) -> None:
        self._try_cures()
        if self.proof and self.proof.status == "same":
            self.proof = prove(self.before.results, self.best.results, self._repeat_plain, self._spoil())

    def _try_cures(self) -> None:
        footholds = [] if self.before.failed else [_Foothold(self.best)]
        while footholds:
            start = footholds[0]
            cure = next(filter(self._is_new, cures(start.trial, self._files)), None)
            if cure is None:
                del footholds[0]
            elif len(self.attempts) == MOST_ATTEMPTS:
                self.gave_up = True
                return
            elif reached := self._attempt(cure, start):
                footholds = [reached] if reached.trial is self.best else [*footholds, reached]

    def _is_new(self, cure: Cure) -> bool:
        return cure.key not in self._barred and cure.treatment not in self._tried

    def _attempt(self, cure: Cure, start: _Foothold) -> _Foothold | None:
        self._tried.append(cure.treatment)
        attempt = Attempt(cure.finding.cause, cure.finding.holder, cure.change)
        self.attempts.append(attempt)
        bounds = self._bounds_to_match()
        try:
            trial = self._trials.measure(cure.finding.cause, cure.change, cure.treatment, bounds)
        except WhyoomError as error:
            return self._bar(cure, attempt, str(error))
        attempt.recording = trial.report.recording
        if trial.failed:
            return self._bar(
                cure, attempt, f"the job failed with it: {''.join(trial.last_output[-1:]) or 'no message'}"
            )
        if any(
            not remedy.count and remedy.name not in start.trial.run.launch.remedies for remedy in trial.report.remedies
        ):
            return self._bar(cure, attempt, "it found nothing to act on")
        proof = self._prove(trial)
        if proof.status == "changed":
            return self._bar(cure, attempt, f"it changed the results: {proof.summary}")
        helped, attempt.summary = gain.judge(self.best, trial, cure.finding)
        if helped:
            for earlier in start.attempts:
                earlier.kept, earlier.summary = True, "no help alone, but the next cure needs it"
            attempt.kept, self.best, self.proof = True, trial, proof
            return _Foothold(trial)
        is_sound = self.best.ran_out or not trial.ran_out
        is_cured = gain.is_cured(cure.finding, start.trial, trial)
        return _Foothold(trial, (*start.attempts, attempt)) if is_sound and is_cured else None

    def _bar(self, cure: Cure, attempt: Attempt, reason: str) -> _Foothold | None:
        self._barred.add(cure.key)
        attempt.summary = reason
        return None

    def _bounds_to_match(self) -> Bounds:
        """Those under which a trial covers the steps that the best one did, or gets past its failure."""
        best, patient = self.best, self._bounds.seconds * PATIENCE
        if best.ran_out:
            return replace(self._bounds, seconds=max(self._bounds.seconds, (best.report.outcome.seconds or 0) * 2))
        if best.timed_out and best.bounds.seconds < patient and (steps := _steps_to_repeat(best)):
            # Time cut it in the middle of a step, where no other run can be stopped.
            doing = f"the same again, for {counted(steps, 'step')} exactly"
            again = self._trials.measure("again", doing, best.treatment, Bounds(steps, patient))
            if best is self.before and not again.failed:
                self.before, self._plain_again = again, best
            self.best = replace(best, bounds=again.bounds) if again.failed else again
        return self.best.bounds if self.best.timed_out else replace(self.best.bounds, seconds=patient)

    def _prove(self, trial: Measured) -> Proof:
        if self._trials.spec.card:
            return ON_A_VIRTUAL_CARD
        return prove(self.before.results, trial.results, self._repeat_plain)

    def _spoil(self) -> Iterator[Spoiled]:
        for holder, edits in self.best.treatment.spoiled:
            doing = f"with nonsense in `{holder}`, to see if the results would show a change there"
            trial = self._trials.measure("spoiled", doing, replace(self.best.treatment, edits=edits), self.best.bounds)
            yield Spoiled(holder, trial.results)

    def _repeat_plain(self) -> Results:
        if self._plain_again is None:
            bounds = replace(
                self.before.bounds, seconds=self._bounds.seconds * (1 if self.before.timed_out else PATIENCE)
            )
            self._plain_again = self._trials.measure(
                "plain", "the job as it is, to see if it repeats", Treatment(), bounds
            )
        return self._plain_again.results


def _steps_to_repeat(trial: Measured) -> int | None:
    steps = trial.report.outcome.steps
    if steps:  # an evaluation after the last step is reached only on the way to the next
        return steps + any(pool.phase == "evaluate" and pool.step == steps for pool in trial.report.pools)
    passes = [each for process in trial.run.processes for each in process.passes if each.tick]
    if not passes or any(each.backward for each in passes):
        return None
    return trial.passes // len({each.site for each in passes}) or None  # without training, a step is a batch
