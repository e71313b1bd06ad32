"""`whyoom explain`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from whyoom.cli.output import JsonOption, check_writable, deliver
from whyoom.ledger.run import Run
from whyoom.record import reader
from whyoom.report.build import build
from whyoom.supervisor.secrets import printable


def explain(
    path: Annotated[Path, typer.Argument(metavar="RECORDING", help="A folder that `whyoom run` wrote.")],
    json: JsonOption = None,
) -> None:
    """Explain a recording, in full."""
    check_writable(json)
    runs = reader.runs_in(path)
    report = build(Run(reader.read(runs[-1])), printable(str(runs[-1])))
    if len(runs) > 1:
        report.notes.append(
            f"{path} holds {len(runs)} runs. This is the latest, {runs[-1].name}; name another's folder to see it."
        )
    deliver(report, sys.stdout, json, more=False)
