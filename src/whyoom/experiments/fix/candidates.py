"""What could be tried against a finding, the likeliest first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from whyoom.base.redaction import printable, redact_code
from whyoom.cures import patches
from whyoom.cures.patches.source import Line, Request, Source, Unpatchable
from whyoom.diagnose.change import Change
from whyoom.experiments.fix.files import Files
from whyoom.experiments.fix.measured import Measured, Treatment
from whyoom.report.model import Finding


@dataclass(frozen=True)
class Cure:
    finding: Finding
    change: str  # in words
    treatment: Treatment  # this cure, on top of those that the trial had

    @property
    def key(self) -> tuple[str, str | None, str]:
        """The same in any trial, though other patches may have moved its lines."""
        return self.finding.cause, self.finding.holder, self.change


def cures(trial: Measured, files: Files) -> Iterator[Cure]:
    for found, finding in zip(trial.findings, trial.report.findings, strict=True):
        for change in found.changes:
            if change.lever in patches.RULES:
                yield from _patches(change, found.holder.variable if found.holder else "", finding, trial, files)
            elif change.lever == "remedy" and change.targets[0] not in trial.run.launch.remedies:
                remedies = (*trial.treatment.remedies, *change.targets)
                yield Cure(finding, f"--remedy {change.targets[0]}", replace(trial.treatment, remedies=remedies))


def _patches(change: Change, variable: str, finding: Finding, trial: Measured, files: Files) -> Iterator[Cure]:
    if finding.where is None:
        return
    edits, sources = trial.treatment.edits, dict[Path, Source]()

    def lines(*places: tuple[str, int]) -> Iterator[Line]:
        for file, number in places:
            path = Path(file).resolve()
            try:
                if path not in sources:
                    sources[path] = Source(path, edits[path] if path in edits else files.original(path))
            except Unpatchable as error:
                files.obstacles.setdefault(path, str(error))
            else:
                yield Line(sources[path], number)

    stack = list(lines(*((place.file, place.line) for place in trial.stack_at_peak(finding.pool))))
    for where in lines((finding.where.file, finding.where.line)):
        try:
            for patch in patches.RULES[change.lever](Request(change, variable, where, stack)):
                spoiled = [(finding.holder or "", {**edits, patch.file: content}) for content in patch.spoiled]
                treatment = replace(
                    trial.treatment,
                    edits={**edits, patch.file: patch.content},
                    spoiled=(*trial.treatment.spoiled, *spoiled),
                )
                yield Cure(finding, printable(f"{redact_code(patch.change)}, in {patch.file.name}"), treatment)
        except Unpatchable as error:
            files.obstacles.setdefault(where.source.file, str(error))
