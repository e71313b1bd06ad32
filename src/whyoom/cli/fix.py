"""`whyoom fix`."""

import sys
from typing import Annotated

import typer

from whyoom.cli import report_files, trial
from whyoom.cli.options import CommandArgument, GpuMemoryOption, LimitOption, size_of
from whyoom.cli.output import HtmlOption, JsonOption, OutOption, complain, die_by, publish, save_page
from whyoom.cli.settings import remedies_for
from whyoom.errors import WhyoomError
from whyoom.redaction import redact_code
from whyoom.report import fix as view
from whyoom.report.fix_model import to_json
from whyoom.supervisor.supervise import Options
from whyoom.supervisor.trial import Plan
from whyoom.supervisor.trial.sandbox import Mechanism
from whyoom.units import parse_duration


def fix(
    command: CommandArgument = None,
    apply: Annotated[bool, typer.Option("--apply", help="Write the patch into your files, if it was proved.")] = False,
    out: OutOption = None,
    json: JsonOption = None,
    html: HtmlOption = None,
    steps: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop each trial after N steps.")] = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="Stop the first trial after that long. [default: 2m]"),
    ] = None,
    limit: LimitOption = None,
    gpu: Annotated[
        str | None, typer.Option(metavar="CARD[:COUNT]", help="Try on virtual cards: t4, a100-40gb, h100-80gb:8, ...")
    ] = None,
    gpu_memory: GpuMemoryOption = None,
    sandbox: Annotated[Mechanism, typer.Option(help="How your files are kept from the trials.")] = Mechanism.AUTO,
    online: Annotated[bool, typer.Option("--online", help="Let the trials read from the network.")] = False,
) -> None:
    """Try cures in sandboxed trials, measure them, and keep those that help."""
    # LibCST takes a third of a second to import, which no other verb should pay.
    from whyoom.experiments import fix as experiment
    from whyoom.experiments.trials import Bounds, Interrupted, Trials

    if not command:
        raise WhyoomError("no command to fix; try: whyoom fix train.py")
    memory = None if gpu_memory is None else size_of("--gpu-memory", gpu_memory)
    on_cards = trial.plan(gpu, memory, None, False)
    plan = Plan(on_cards.card if on_cards else None, sandbox, online, compared=on_cards is None)
    bounds = Bounds(steps, trial.seconds(plan) if duration is None else parse_duration(duration))
    options = Options(None if limit is None else size_of("--limit", limit), remedies=remedies_for([]))
    report_files.check((json, html), report_files.named_in(command))
    try:
        report, content = experiment.fix(Trials(command, out, options, plan), bounds, apply, complain)
    except Interrupted as interruption:
        complain("interrupted; nothing was changed")
        die_by(interruption.signal)
    patch = redact_code(content.decode(errors="replace"))
    publish(report, sys.stdout, lambda shown, stream: view.show(shown, patch, stream), (json, to_json))

    def page() -> bytes:
        from whyoom.report.html.changes import fix_to_html

        return fix_to_html(report, patch)

    save_page(html, page)
    if report.refusal:
        raise WhyoomError(f"--apply changed nothing: {report.refusal}")
