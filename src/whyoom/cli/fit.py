"""`whyoom fit`."""

import enum
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from whyoom.base.errors import WhyoomError
from whyoom.cli import options as common
from whyoom.cli import report_files
from whyoom.cli.output import HtmlOption, JsonOption, OutOption, complain, die_by, publish, save_page
from whyoom.cli.settings import remedies_for
from whyoom.experiments.fit import account, plan_file, real_card
from whyoom.experiments.fit.basis import Setup
from whyoom.experiments.fit.lab import Lab
from whyoom.experiments.fit.search import Search
from whyoom.experiments.fix.measured import Trials
from whyoom.observe.supervisor import launch
from whyoom.observe.supervisor.supervise import Options
from whyoom.report.model import to_json
from whyoom.report.model.fit import Fit
from whyoom.report.terminal import fit as view
from whyoom.report.wording import of_a_plan
from whyoom.trial.runner import Interrupted

DOES_NOT_FIT = 3
DEFAULT_PLAN = Path("whyoom-plan.toml")


class Allowed(enum.Enum):
    ROUNDING = "rounding"
    CHANGED = "changed"


def fit(
    command: common.CommandArgument = None,
    gpu: common.GpuOption = None,
    gpu_memory: common.GpuMemoryOption = None,
    plan: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Where to write the plan. [default: {DEFAULT_PLAN}]")
    ] = None,
    allow: Annotated[Allowed, typer.Option(help="How far the results may differ.")] = Allowed.ROUNDING,
    out: OutOption = None,
    json: JsonOption = None,
    html: HtmlOption = None,
    steps: common.StepsOption = None,
    duration: common.DurationOption = None,
    limit: common.LimitOption = None,
    sandbox: common.SandboxOption = None,
    online: common.OnlineOption = False,
    all_ranks: common.AllRanksOption = False,
) -> int:
    """Find the fastest plan with which a job fits its card, and try it."""
    if not command:
        raise WhyoomError("no command to fit; try: whyoom fit --gpu rtx-4090 train.py")
    card = common.card_of(gpu, gpu_memory) or real_card.twin()
    options = Options(common.limit_of(limit), steps, common.seconds_of(duration, card), remedies_for([]))
    launch.require_the_probe(launch.resolve(command))
    report_files.check((plan or DEFAULT_PLAN, json, html), report_files.named_in(command))
    spec = common.spec_of(command, options, card, sandbox, online, all_ranks, duration)
    trials = Trials(replace(spec, captured=True), out, complain)
    search, signal = None, None
    try:
        search = Search(Lab(trials, Setup(card, command), is_real=gpu is None), allow is Allowed.CHANGED)
        search.run()
    except Interrupted as interruption:
        signal = interruption.signal
    if search is None:
        complain("interrupted before the job was measured")
    else:
        report, plans = account.report_of(search, plan or DEFAULT_PLAN, is_interrupted=signal is not None)
        if plan and search.as_it_is:  # a script that runs the job with it next should find it
            plans[plan], report.plan = plan_file.content(of_a_plan("comments", "empty"), []), str(plan)
        _deliver(report, plans, trials.folder, json, html)
    if signal:
        die_by(signal)
    return 0 if report.fits else DOES_NOT_FIT


def _deliver(report: Fit, plans: dict[Path, bytes], recording: Path, json: Path | None, html: Path | None) -> None:
    for file, content in plans.items():
        if file.is_file() and file.read_bytes() not in (content, b""):  # it may have been edited
            report.notes.append(
                of_a_plan("notes", "replaced", copy=shutil.copyfile(file, recording / "earlier-plan.toml"))
            )
        report_files.save(file, content)
    publish(report, sys.stdout, view.show, (json, to_json))

    def page() -> bytes:
        from whyoom.report.html.fit import fit_to_html

        return fit_to_html(report)

    save_page(html, page)
