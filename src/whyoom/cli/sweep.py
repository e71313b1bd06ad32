"""`whyoom sweep`."""

import contextlib
import functools
import re
import signal
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_code
from whyoom.cli import options as common
from whyoom.cli import report_files
from whyoom.cli.output import HtmlOption, JsonOption, MarkdownOption, complain, die_by, publish, save_page
from whyoom.cli.settings import remedies_for
from whyoom.experiments.sweep.conduct import Conductor
from whyoom.experiments.sweep.grid import Axis, Values, combinations, fill, parse_axes
from whyoom.experiments.sweep.template import Template
from whyoom.observe.supervisor import folder, launch
from whyoom.observe.supervisor.supervise import Options
from whyoom.report.markdown.sweep import to_markdown
from whyoom.report.model import to_json
from whyoom.report.model.sweep import Sweep
from whyoom.report.rows.sweep import to_csv
from whyoom.report.shown import harmless
from whyoom.report.terminal import sweep as view
from whyoom.report.terminal import takes_colour
from whyoom.trial import cluster
from whyoom.trial.cache import Cache
from whyoom.trial.runner import Interrupted
from whyoom.trial.worker import Order, run_here

MARGIN = "5%"  # over twice the virtual card's usual error, and above what the host's peak moves by itself
_WIPE = "\r\x1b[K"


def sweep(
    command: common.CommandArgument = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=V1,V2", help="The values for {NAME}: a list, or a range like 1..4096. Repeatable."),
    ] = None,
    largest: Annotated[
        str | None, typer.Option(metavar="NAME", help="Search for the largest value of NAME that fits.")
    ] = None,
    margin: Annotated[
        str | None, typer.Option(metavar="PERCENT", help=f"What --largest leaves free. [default: {MARGIN}]")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Set a variable, as in BATCH={batch}. Repeatable.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Record there, and reuse its cells. [default: under .whyoom/]")
    ] = None,
    json: JsonOption = None,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
    csv: Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Also write the table there.")] = None,
    steps: common.StepsOption = None,
    duration: common.DurationOption = None,
    limit: common.LimitOption = None,
    gpu: common.GpuOption = None,
    gpu_memory: common.GpuMemoryOption = None,
    remedy: common.RemedyOption = None,
    sandbox: common.SandboxOption = None,
    online: common.OnlineOption = False,
    all_ranks: common.AllRanksOption = False,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the trials on that Ray cluster.")] = None,
) -> None:
    """Measure memory over a grid of settings, in sandboxed trials, and explain the table."""
    if not command or not command[0]:
        raise WhyoomError("no command to sweep; try: whyoom sweep --vary batch=16,64,256 -- train.py --batch {batch}")
    axes = parse_axes(vary or [])
    template = Template.of(axes, command, env or [], [*filter(None, (limit, gpu, gpu_memory)), *(remedy or [])])
    searched, spare = _searched(axes, largest, margin), _share(MARGIN if margin is None else margin)
    remedies = functools.cache(lambda *names: remedies_for([*names]))  # it tells of the project's own only once

    def order_for(values: Values) -> Order:
        card = common.card_of(gpu and fill(gpu, values), gpu_memory and fill(gpu_memory, values))
        applied = remedies(*(fill(name, values) for name in remedy or ()))
        options = Options(
            common.limit_of(limit and fill(limit, values)), steps, common.seconds_of(duration, card), applied
        )
        spec = common.spec_of(template.command_for(values), options, card, sandbox, online, all_ranks, duration)
        return Order(spec, template.environment_for(values), template.secrets_for(values), folder.working_folder())

    ends = [Axis(axis.name, [axis.text(0), axis.text(-1)]) if axis is searched else axis for axis in axes]
    for order in map(order_for, combinations(ends)):  # so that no mistake waits for its cell
        if ray is None and "PATH" not in order.environment:
            launch.resolve(order.spec.command)
    report_files.check((json, markdown, html, csv), report_files.named_in(command))
    try:
        with contextlib.nullcontext(run_here) if ray is None else cluster.connect(ray) as workers:
            _interrupt_on_signals()
            meanwhile = functools.partial(_tell, end="\r")
            conductor = Conductor(template, order_for, Cache(out, command), workers, ray, _tell, meanwhile)
            report = conductor.largest(searched, spare) if searched else conductor.every_cell()
    except Interrupted as interruption:
        _tell("interrupted; the same command resumes the sweep")
        die_by(interruption.signal)
    except WhyoomError:
        if sys.stderr and takes_colour(sys.stderr):
            sys.stderr.write(_WIPE)
        raise
    publish(report, sys.stdout, view.show, (json, to_json), (markdown, to_markdown), (csv, to_csv))
    save_page(html, lambda: _page(report))


def _page(report: Sweep) -> bytes:
    from whyoom.report.html.sweep import sweep_to_html

    return sweep_to_html(report)


def _searched(axes: list[Axis], name: str | None, margin: str | None) -> Axis | None:
    if name is None:
        if margin is not None:
            raise WhyoomError("--margin is for a search; name one too, as in --largest batch")
        return None
    axis = next((axis for axis in axes if axis.name == name), None)
    if axis is None:
        raise WhyoomError(f"--largest {name} needs values to search, as in --vary {name}=1..4096")
    if not axis.is_numeric:
        raise WhyoomError(f"--largest needs numbers, and not all values of {name} are")
    return axis


def _share(text: str) -> float:
    if not re.fullmatch(r"0|[0-9]{1,2}(\.[0-9]+)?%", text):
        raise WhyoomError(f"--margin takes a percentage below 100, as in 10%, not {text!r}")
    return float(text.rstrip("%")) / 100


def _tell(message: str, end: str = "\n") -> None:
    """On a terminal, a line that ends in a carriage return is replaced by the next."""
    if not (sys.stderr and takes_colour(sys.stderr)):
        complain(message)
        return
    with contextlib.suppress(OSError):
        print(f"{_WIPE}whyoom: {harmless(redact_code(message))}", end=end, file=sys.stderr, flush=True)


def _interrupt_on_signals() -> None:
    def interrupt(number: int, _: object) -> NoReturn:
        raise Interrupted(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)
