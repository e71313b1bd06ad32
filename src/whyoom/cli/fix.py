"""`whyoom fix`."""

import sys
from dataclasses import replace
from typing import Annotated

import typer

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_code
from whyoom.cli import options as common
from whyoom.cli import report_files
from whyoom.cli.output import HtmlOption, JsonOption, OutOption, complain, die_by, publish, save_page
from whyoom.cli.settings import remedies_for
from whyoom.experiments.fix import conduct
from whyoom.experiments.fix.measured import Trials
from whyoom.observe.supervisor.supervise import Options
from whyoom.report.model import to_json
from whyoom.report.terminal import fix as view
from whyoom.trial.runner import Interrupted


def fix(
    command: common.CommandArgument = None,
    apply: Annotated[bool, typer.Option("--apply", help="Write the patch into your files, if it was proved.")] = False,
    out: OutOption = None,
    json: JsonOption = None,
    html: HtmlOption = None,
    steps: common.StepsOption = None,
    duration: common.DurationOption = None,
    limit: common.LimitOption = None,
    gpu: common.GpuOption = None,
    gpu_memory: common.GpuMemoryOption = None,
    sandbox: common.SandboxOption = None,
    online: common.OnlineOption = False,
    all_ranks: common.AllRanksOption = False,
) -> None:
    """Try cures in sandboxed trials, measure them, and keep those that help."""
    if not command:
        raise WhyoomError("no command to fix; try: whyoom fix train.py")
    card = common.card_of(gpu, gpu_memory)
    options = Options(common.limit_of(limit), steps, common.seconds_of(duration, card), remedies_for([]))
    spec = common.spec_of(command, options, card, sandbox, online, all_ranks, duration)
    spec = replace(spec, captured=True, compared=card is None)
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
