"""`whyoom run`."""

import re
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from whyoom.base.errors import WhyoomError, describe
from whyoom.base.units import format_size
from whyoom.cli import options as common
from whyoom.cli import report_files
from whyoom.cli.forewarn import Forewarner
from whyoom.cli.output import (
    Files,
    HtmlOption,
    JsonOption,
    MarkdownOption,
    OutOption,
    complain,
    deliver,
    deliver_page,
    die_by,
)
from whyoom.cli.settings import remedies_for
from whyoom.cures import plan as plans
from whyoom.ledger.run import Run
from whyoom.observe.supervisor import folder, launch
from whyoom.observe.supervisor.supervise import Options, Supervised, Supervisor
from whyoom.observe.supervisor.surroundings import Surroundings
from whyoom.record.events import Task
from whyoom.report.build.run import build_and_quote
from whyoom.report.model import Report
from whyoom.trial.runner import run_trial, supervise
from whyoom.trial.shorter import try_shorter

OVER_BUDGET, REFUSED = 3, 125
POOLS = re.compile(r"host|shm|cuda:[0-9]+")


def run(
    command: common.CommandArgument = None,
    out: OutOption = None,
    json: JsonOption = None,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
    steps: common.StepsOption = None,
    duration: common.DurationOption = None,
    limit: common.LimitOption = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(metavar="[POOL=]SIZE", help="Exit 3 if the job succeeded but a peak passed SIZE."),
    ] = None,
    remedy: common.RemedyOption = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="Apply a plan from `whyoom fit`.")] = None,
    gpu: common.GpuOption = None,
    gpu_memory: common.GpuMemoryOption = None,
    sandbox: common.SandboxOption = None,
    online: common.OnlineOption = False,
    all_ranks: common.AllRanksOption = False,
) -> int:
    """Run a command as it is, record its memory, and explain it."""
    card = common.card_of(gpu, gpu_memory)
    if card is None:
        common.refuse_without_a_card("--sandbox", sandbox)
        common.refuse_without_a_card("--online", online)
        common.refuse_without_a_card("--all-ranks", all_ranks)
    seconds = common.seconds_of(duration, card) if card or duration is not None else None
    options = Options(
        common.limit_of(limit), steps, seconds, remedies_for(remedy or []), tuple(plans.read(plan)) if plan else ()
    )
    if options.for_the_probe:
        launch.require_the_probe(launch.resolve(command or []))
    budgets = [_parse_budget(text) for text in budget or ()]
    files = Files(json, markdown, html).checked(*filter(None, [plan]), *report_files.named_in(command or []))
    if card:
        all_ranks |= bool(budgets)  # which may be for the host, or for any one card
        spec = common.spec_of(command or [], options, card, sandbox, online, all_ranks, duration)
        job = run_trial(spec, out, complain).job
        try_shorter(spec, job, complain)
    else:
        job = _run_as_it_is(launch.resolve(command or []), out, options)
    end = job.end
    succeeded = end.stopped_by in ("steps", "time", "stall", "repetition") or end.exit_code == 0
    status = 0 if succeeded else end.exit_code or 0
    try:
        recorded = Run(job.read())
        report = build_and_quote(recorded, job.folders.recording)
        if recorded.unapplied:
            complain(f"cannot use the plan {plan}: {recorded.unapplied}")
            status = REFUSED
            deliver(report, None, files, more=True)
            return status
        _deliver(report, files, recorded.launch.task)
        if succeeded and _over_budget(report, budgets):
            status = OVER_BUDGET
        try:
            deliver_page(html, report, recorded)
        except WhyoomError as error:  # no script waits for a page, so it never changes the status
            complain(str(error))
        if budgets and recorded.cut_off_by and status == 0 and succeeded:
            raise WhyoomError(f"the budget could not be checked: the recording stopped early ({recorded.cut_off_by})")
    except Exception as error:  # the job's own status matters more than any fault of ours
        message = (
            str(error)
            if isinstance(error, WhyoomError)
            else f"the report failed ({describe(error)}); the recording is in {job.folders.recording}"
        )
        if succeeded and (budgets or json or markdown):
            raise WhyoomError(message) from None
        complain(message)
    if end.signal and not succeeded:
        die_by(end.signal)
    return status


def _run_as_it_is(command: list[str], out: Path | None, options: Options) -> Supervised:
    folders = folder.create(out, command)
    return supervise(Supervisor(command, folders, options, Surroundings(command)), Forewarner(*folders))


def _deliver(report: Report, files: Files, task: Task | None) -> None:
    """Hundreds of tasks may share one log. The first reports, and so does any that ran out; the rest are brief."""
    is_brief = task and task.number and not report.outcome.ran_out_of
    deliver(report, None if is_brief else sys.stderr, files, more=True)
    if task and is_brief and report.findings:
        more = f"whyoom explain {shlex.quote(report.recording or '')}"
        complain(f"task {task.number}: {report.findings[0].summary} More: {more}")


def _parse_budget(text: str) -> tuple[str | None, int]:
    pool, equals, size = text.rpartition("=")
    if equals and not POOLS.fullmatch(pool.strip()):
        raise WhyoomError(f"--budget knows no pool {pool!r}; the pools are host, shm, cuda:0, cuda:1 and so on")
    return pool.strip() or None, common.size_of("--budget", size)


def _over_budget(report: Report, budgets: list[tuple[str | None, int]]) -> bool:
    over = [
        (pool, size)
        for name, size in budgets
        for pool in report.pools
        if name in (None, pool.name) and (pool.peak_bytes or 0) > size
    ]
    for pool, size in over:
        complain(
            f"the {pool.name} peak of {format_size(pool.peak_bytes or 0)} passed the budget of {format_size(size)}"
        )
    return bool(over)
