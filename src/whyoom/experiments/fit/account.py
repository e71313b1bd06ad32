"""The report of `whyoom fit`, and its plans' files."""

from collections.abc import Iterator
from pathlib import Path

from whyoom.base.redaction import printable, redact_command
from whyoom.cures.choice import Step
from whyoom.cures.levers import flag
from whyoom.experiments.fit import describe, of_jax, plan_file
from whyoom.experiments.fit.candidate import Candidate
from whyoom.experiments.fit.search import Search
from whyoom.experiments.fix.shell import command_line
from whyoom.record.plan import Edit, Flag, TrainerOption
from whyoom.record.terms import DRAWS, ON_THE_HOST
from whyoom.report.build.early_end import of_an_early_end
from whyoom.report.build.notes import NO_SANDBOX
from whyoom.report.model.fit import Alternative, Change, Considered, Fit
from whyoom.report.wording import of_a_plan

MOST_CONSIDERED = 60
_NOT_LEFT_TO_THE_USER = ("fragmentation", "preallocation", "state-not-donated")


def report_of(search: Search, file: Path, is_interrupted: bool) -> tuple[Fit, dict[Path, bytes]]:
    """And the plans that it names, which are yet to be written."""
    lab, plans = search.lab, dict[Path, bytes]()
    best = search.answer or (None if search.is_settled else lab.best_so_far)
    after = best.trial if best and best.fits else None
    is_open = bool(search.obstacle) or (is_interrupted and not search.is_settled)
    report = Fit(
        schema=1,
        fits=True if after or search.as_it_is else None if is_open else False,
        plan=None,
        time_ratio=best.time_ratio if best else 1.0 if search.as_it_is else None,
        before=lab.before.report,
        after=after.report if after else None,
        changes=_changes(best) if best else [],
        alternatives=[],
        card=lab.setup.name,
        capacity_bytes=lab.setup.card.total,
        needs_bytes=best.needs if best else None,
        results=best.results if best else None,
        summary=[],
        run_with=None,
        considered=_considered(search),
        last_output=lab.before.last_output if lab.before.failed else [],
        notes=list(dict.fromkeys(_notes(search, is_interrupted))),
    )
    report.summary = _summary(search, report)
    if best:
        plans[file] = _plan(best)
        report.plan, report.run_with = printable(str(file)), _run_with(best, file)
    for number, candidate in enumerate(search.alternatives, 1):
        own = lab.folder / f"alternative-{number}.toml" if candidate.steps else None
        plans.update({own: _plan(candidate)} if own else {})
        report.alternatives.append(_alternative(candidate, own, search))
    return report, plans


def _summary(search: Search, report: Fit) -> list[str]:
    lab, prediction = search.lab, search.lab.before.report.prediction
    if search.obstacle:
        form = "unknown"
    elif search.as_it_is:
        form = "as-it-is"
    elif report.changes:
        form = "plan" if report.fits else "untried"
    else:
        form = "none" if search.is_settled else "interrupted"
    figures = {"fit": report, "prediction": prediction, "search": search, "is_real": lab.is_real}
    return of_a_plan("verdicts", form, **figures, is_whole=bool(lab.before.run.whole_need)).splitlines()


def _changes(candidate: Candidate) -> list[Change]:
    basis = candidate.basis
    return [
        Change(
            step.change.lever,
            describe.target(step.change, basis),
            step.results,
            max(0, step.saves),
            round(step.time_ratio, 4),
            describe.summary(step.change, basis),
            describe.where(step.change, basis),
            describe.by_hand(step.change, basis),
        )
        for step in candidate.steps
    ]


def _alternative(candidate: Candidate, file: Path | None, search: Search) -> Alternative:
    setup = candidate.basis.setup
    has_more_ranks = setup.card.count > search.lab.setup.card.count and len(candidate.basis.traces) > 1
    return Alternative(
        _changes(candidate),
        setup.name,
        candidate.fits,
        candidate.needs,
        round(candidate.time_ratio, 4),
        "changed" if has_more_ranks else candidate.results,  # each rank brings a batch of its own
        describe.in_brief(candidate.changes, candidate.basis),
        printable(str(file)) if file else None,
        _run_with(candidate, file),
    )


def _run_with(candidate: Candidate, file: Path | None) -> str:
    command = redact_command(candidate.basis.setup.command)
    return command_line(["whyoom", "run", *(["--plan", str(file)] if file else []), *command])


def _plan(candidate: Candidate) -> bytes:
    def remark(step: Step) -> str:
        return of_a_plan("comments", "change", step=step, summary=describe.summary(step.change, candidate.basis))

    command = command_line(redact_command(candidate.basis.setup.command))
    about = of_a_plan("comments", "plan", candidate=candidate, setup=candidate.basis.setup, command=command)
    return plan_file.content(about, [(step.change, remark(step)) for step in candidate.steps])


def _considered(search: Search) -> list[Considered]:
    """On the card that was asked for. One that was tried replaces its estimate."""
    here = [each for each in search.lab.considered if each.basis.setup == search.lab.setup]
    distinct = {tuple(each.changes): each for each in sorted(here, key=lambda each: each.trial is not None)}
    shown = sorted(distinct.values(), key=lambda each: (each.trial is None, each.time_ratio))[:MOST_CONSIDERED]
    found = [
        Considered(
            describe.in_brief(each.changes, each.basis),
            each.needs,
            round(each.time_ratio, 4),
            each.results,
            "estimated" if each.trial is None else "fits" if each.fits else "does_not_fit",
        )
        for each in shown
    ]
    if search.first_basis:
        found.append(Considered("the job as it is", search.first_basis.least, 1.0, "same", "does_not_fit"))
    return found


def _notes(search: Search, is_interrupted: bool) -> Iterator[str]:
    lab, answer = search.lab, search.answer
    trial = search.as_it_is or (answer.trial if answer else None)
    if is_interrupted:
        yield of_a_plan("notes", "interrupted")
    if trial and trial.report.outcome.status == "stopped":
        yield of_a_plan("notes", "stopped", steps=trial.report.outcome.steps)
    yield from of_an_early_end(search.first_basis.run if search.first_basis else lab.before.run)
    if search.as_it_is and search.as_it_is.run.survived:
        yield of_a_plan("notes", "survived")
    if search.as_it_is and search.as_it_is.run.fits_by_offloading:
        yield of_a_plan("notes", "offloaded", size=search.as_it_is.run.fits_by_offloading)
    if answer and not answer.has_the_margin:
        yield of_a_plan("notes", "tight", spare=max(0, lab.setup.card.total - answer.needs))
    if answer and any(isinstance(change, Edit) for change in answer.changes):
        yield of_a_plan("notes", "edits")
    if (
        answer
        and any(isinstance(change, Flag | TrainerOption) for change in answer.changes)
        and answer.results != "changed"
    ):
        yield of_a_plan("notes", "options")
    last = answer.basis if answer else search.first_basis
    for finding in last.trial.report.findings if last else ():
        if finding.kind == "waste" and finding.pool not in ON_THE_HOST and finding.cause not in _NOT_LEFT_TO_THE_USER:
            yield of_a_plan("notes", "waste", finding=finding)
    yield from lab.notes
    if search.first_basis and not of_jax.part_of(search.first_basis):
        yield from _of_the_job(search)
    if not lab.before.run.launch.sandboxed:
        yield NO_SANDBOX
    if prediction := lab.before.report.prediction:
        yield from [of_a_plan("notes", "steered")] if prediction.steered else []
    if search.obstacle:
        yield from lab.before.report.notes


def _of_the_job(search: Search) -> Iterator[str]:
    course = search.first_basis.course if search.first_basis else None
    if course is None:
        yield of_a_plan("notes", "untraced")
        return
    job = course.job
    if option := flag.batch_option(job):
        yield of_a_plan("notes", "batch", size=option.value, option=option.words[0].partition("=")[0])
    if search.is_settled and not search.answer:
        objections = [job.trainer.objection] if job.trainer else [split.objection for split in job.splits]
        pieces = next((each for each in objections if each and each != DRAWS), DRAWS if DRAWS in objections else "")
        step = job.needs_gradients if any(each.sizes for each in job.optimizers) else ""
        yield of_a_plan("notes", "ruled-out", pieces=pieces, step=step, host=search.lab.host)
