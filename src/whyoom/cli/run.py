"""`whyoom run`."""

import re
import shlex
import sys
from typing import Annotated

import typer

from whyoom.cli import report_files, trial
from whyoom.cli.forewarn import Forewarner
from whyoom.cli.options import CommandArgument, GpuMemoryOption, LimitOption, size_of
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
from whyoom.errors import WhyoomError, describe
from whyoom.ledger.lines import chief_places
from whyoom.ledger.run import Run
from whyoom.record.events import Task
from whyoom.redaction import printable
from whyoom.remedies import REMEDIES
from whyoom.report.build import build, places, quote
from whyoom.report.model import Report
from whyoom.supervisor.sources import read_lines
from whyoom.supervisor.supervise import Options, Supervisor
from whyoom.supervisor.trial.sandbox import Mechanism
from whyoom.units import format_size, parse_duration

OVER_BUDGET = 3
POOLS = re.compile(r"host|shm|cuda:[0-9]+")


def run(
    command: CommandArgument = None,
    out: OutOption = None,
    json: JsonOption = None,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
    steps: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after N training steps.")] = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="Stop after that long: 90s, 2m, 1h30m.")
    ] = None,
    limit: LimitOption = None,
    budget: Annotated[
        list[str] | None,
        typer.Option(metavar="[POOL=]SIZE", help="Exit 3 if the job succeeded but a peak passed SIZE."),
    ] = None,
    remedy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"Apply a remedy: {', '.join(REMEDIES)}; or none. Repeatable."),
    ] = None,
    gpu: Annotated[
        str | None,
        typer.Option(metavar="CARD[:COUNT]", help="Predict on virtual cards: t4, a100-40gb, h100-80gb:8, ..."),
    ] = None,
    gpu_memory: GpuMemoryOption = None,
    sandbox: Annotated[
        Mechanism | None, typer.Option(help="How --gpu keeps your files from the job. [default: auto]")
    ] = None,
    online: Annotated[bool, typer.Option("--online", help="Let a job under --gpu read from the network.")] = False,
) -> int:
    """Run a command as it is, record its memory, and explain it."""
    plan = trial.plan(gpu, None if gpu_memory is None else size_of("--gpu-memory", gpu_memory), sandbox, online)
    by_default = trial.seconds(plan) if plan else None
    options = Options(
        None if limit is None else size_of("--limit", limit),
        steps,
        by_default if duration is None else parse_duration(duration),
        remedies_for(remedy or []),
    )
    budgets = [_parse_budget(text) for text in budget or ()]
    files = Files(json, markdown, html).checked(*report_files.named_in(command or []))
    supervisor = Supervisor(command or [], out, options, plan)
    end = supervisor.supervise() if plan else supervisor.supervise(Forewarner(supervisor.recording, supervisor.run))
    succeeded = end.stopped_by in ("steps", "time") or end.exit_code == 0
    status = 0 if succeeded else end.exit_code or 0
    try:
        recorded = Run(supervisor.read_back(end))
        if plan and trial.measure_need(recorded, command or [], supervisor.run, options, plan):
            recorded = Run(supervisor.read_back(end))
        report = _report(supervisor, recorded)
        _deliver(report, files, supervisor.launch.task)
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
            else f"the report failed ({describe(error)}); the recording is in {supervisor.recording}"
        )
        if succeeded and (budgets or json or markdown):
            raise WhyoomError(message) from None
        complain(message)
    if end.signal and not succeeded:
        die_by(end.signal)
    return status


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
    return pool.strip() or None, size_of("--budget", size)


def _report(supervisor: Supervisor, recorded: Run) -> Report:
    report = build(recorded, printable(str(supervisor.recording)))
    wanted = {(where.file, where.line) for where in places(report)} | chief_places(recorded)
    sources = read_lines(wanted, supervisor.launch)
    for source in sources:
        supervisor.recorder.write(source, "head")
        recorded.sources[source.file, source.line] = source.text
    quote(report, sources)
    return report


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
