"""`whyoom explain`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from whyoom.cli.output import Files, HtmlOption, JsonOption, MarkdownOption, deliver, deliver_page
from whyoom.report.build.inputs import load


def explain(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            readable=False,
            help="A recording, a log or a folder of them, nvidia-smi's output, a PyTorch memory snapshot or a JAX "
            "profile; - is stdin.",
        ),
    ],
    json: JsonOption = None,
    markdown: MarkdownOption = None,
    html: HtmlOption = None,
) -> None:
    """Explain a recording in full, or whatever you have from a crash."""
    files = Files(json, markdown, html).checked(path)
    report, run = load(path, drawn=html is not None)
    deliver(report, sys.stdout, files, more=False)
    deliver_page(html, report, run)
