"""`whyoom fix` from start to end: the search, the patch file, and the account of both."""

import os
from collections.abc import Iterator

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import printable, redact_command
from whyoom.base.units import counted, format_size
from whyoom.experiments.fix import patch_file
from whyoom.experiments.fix.files import Files
from whyoom.experiments.fix.measured import Trials
from whyoom.experiments.fix.search import MOST_ATTEMPTS, Search
from whyoom.experiments.fix.shell import command_line, quote
from whyoom.observe.remedies import settings
from whyoom.report.build.notes import NO_SANDBOX
from whyoom.report.model import Report
from whyoom.report.model.fix import Fix, SecondsPerStep


def fix(trials: Trials, apply: bool) -> tuple[Fix, bytes]:
    """The report, and the patch."""
    files = Files()
    search = Search(trials, files)
    search.run()
    before, after = search.before, search.best
    report = Fix(
        schema=1,
        before=before.report,
        after=after.report,
        remedies=list(after.treatment.remedies),
        patch=None,
        summary=_summary(search),
        results=search.proof,
        attempts=search.attempts,
        seconds_per_step=SecondsPerStep(before.run.seconds_per_step, after.run.seconds_per_step),
        last_output=before.last_output if before.failed else [],
        notes=list(_notes(search, files, trials)),
    )
    if report.remedies:
        _tell_how_to_run(report, trials)
    if not (edits := after.treatment.edits):
        return report, b""
    patch = patch_file.save({file: (files.original(file), content) for file, content in edits.items()}, trials.folder)
    report.patch, report.apply_with = printable(str(patch.file.absolute())), patch.apply_with
    if apply and not report.is_proved:
        report.refusal = "it was not proved to keep the results the same"
    elif apply:
        try:
            files.apply(edits)
            report.applied = True
        except WhyoomError as error:
            report.refusal = printable(str(error))
    return report, patch.content


def _tell_how_to_run(report: Fix, trials: Trials) -> None:
    command = redact_command(trials.spec.command)
    options = [word for name in report.remedies for word in ("--remedy", name)]
    report.run_with = command_line(["whyoom", "run", *options, "--", *command])
    each_ones = [settings(each.name, each.parameters, os.environ) for each in report.after.remedies]
    if all(each_ones):
        report.environment = {setting.variable: setting.value for found in each_ones for setting in found}
        plain = command_line(report.before.command or command)
        report.run_without = " ".join(
            [*(f"{name}={quote(value)}" for name, value in report.environment.items()), plain]
        )


def _summary(search: Search) -> str:
    before, after = search.before, search.best
    if before.failed:
        return f"{before.report.outcome.summary} No cure was tried, and nothing was changed."
    if kept := sum(attempt.kept for attempt in search.attempts):
        cures = counted(kept, "cure")
        if after.ran_out:
            return f"With {cures} the job gets further, but it still runs out of memory."
        if before.ran_out:
            return f"With {cures} the job no longer runs out of memory."
        return f"With {cures} {_greatest_fall(before.report, after.report)}."
    if search.attempts:
        return f"{before.report.outcome.summary} No cure helped, so nothing was changed."
    if before.report.findings or before.ran_out:
        return f"{before.report.outcome.summary} There is no cure that is safe to try, so nothing was changed."
    return f"{before.report.outcome.summary} There is nothing to cure, so nothing was changed."


def _greatest_fall(before: Report, after: Report) -> str:
    later = {pool.name: pool for pool in after.pools}
    peaks = [
        (f"{pool.name} {what}", old, new)
        for pool in before.pools
        if pool.name in later
        for what, old, new in (
            ("peak", pool.peak_bytes, later[pool.name].peak_bytes),
            ("allocated peak", pool.peak_allocated_bytes, later[pool.name].peak_allocated_bytes),
        )
        if old and new and new < old
    ]
    if not peaks:
        return "the job needs less memory"
    name, old, new = max(peaks, key=lambda peak: peak[1] - peak[2])
    return f"the {name} falls from {format_size(old)} to {format_size(new)}"


def _notes(search: Search, files: Files, trials: Trials) -> Iterator[str]:
    before, after = search.before, search.best
    for file, obstacle in files.obstacles.items():
        yield printable(f"{file.name} cannot be patched: {obstacle}.")
    if search.gave_up:
        yield f"The search ended after {MOST_ATTEMPTS} attempts. Apply what it found and run it again to go on."
    if before.failed and before.run.launch.sandboxed and not trials.spec.card:
        network = "" if trials.spec.online else ", no network (--online allows downloads)"
        yield f"In its trial the job had an empty stdin{network}, and could not write to system folders."
    if after is not before and before.timed_out:
        yield "The job's steps could not be matched, so the trials cover the same time and perhaps not the same work."
    if after.treatment.edits and after.report.findings:
        yield "The lines of what is left are those of the patched files."
    if not after.run.launch.sandboxed:
        yield NO_SANDBOX
    yield from after.report.notes
