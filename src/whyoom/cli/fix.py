"""`whyoom fix`."""

import sys
from typing import Annotated

import typer

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_code
from whyoom.cli import report_files
from whyoom.cli.options import CommandArgument, GpuMemoryOption, LimitOption, card_of, limit_of, seconds_of
from whyoom.cli.output import HtmlOption, JsonOption, OutOption, complain, die_by, publish, save_page
from whyoom.cli.settings import remedies_for
from whyoom.experiments.fix import conduct
from whyoom.experiments.fix.measured import Trials
from whyoom.observe.supervisor.supervise import Options
from whyoom.report.model import to_json
from whyoom.report.terminal import fix as view
from whyoom.trial.runner import Interrupted
from whyoom.trial.sandbox.choice import Mechanism
from whyoom.trial.spec import Spec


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
    if not command:
        raise WhyoomError("no command to fix; try: whyoom fix train.py")
    card = card_of(gpu, gpu_memory)
    options = Options(limit_of(limit), steps, seconds_of(duration, card), remedies_for([]))
    spec = Spec(command, options, card, sandbox, online, captured=True, compared=card is None)
    report_files.check((json, html), report_files.named_in(command))
    try:
        report, content = conduct.fix(Trials(spec, out, complain), apply)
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
