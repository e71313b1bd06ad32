"""What could be tried against a finding, the likeliest first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from whyoom.experiments import patches
from whyoom.experiments.files import Files
from whyoom.experiments.patches.source import Lead, Line, Source, Unpatchable
from whyoom.experiments.trials import Measured, Treatment
from whyoom.redaction import printable, redact_code
from whyoom.remedies import REMEDIES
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
    for finding in trial.report.findings:
        yield from _patches(finding, trial, files)
        for name, remedy in REMEDIES.items():
            suits = finding.cause in remedy.cures or f"--remedy {name}" in finding.fix
            if suits and name not in trial.run.launch.remedies:
                remedies = (*trial.treatment.remedies, name)
                yield Cure(finding, f"--remedy {name}", replace(trial.treatment, remedies=remedies))


def _patches(finding: Finding, trial: Measured, files: Files) -> Iterator[Cure]:
    if finding.cause not in patches.RULES or finding.where is None:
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
        lead = Lead(where, finding.holder or "", " ".join((finding.fix, *finding.evidence)), stack)
        try:
            for patch in patches.RULES[finding.cause](lead):
                spoiled = [(lead.holder, {**edits, patch.file: content}) for content in patch.spoiled]
                treatment = replace(
                    trial.treatment,
                    edits={**edits, patch.file: patch.content},
                    spoiled=(*trial.treatment.spoiled, *spoiled),
                )
                yield Cure(finding, printable(f"{redact_code(patch.change)}, in {patch.file.name}"), treatment)
        except Unpatchable as error:
            files.obstacles.setdefault(where.source.file, str(error))
