"""`whyoom causes`."""

import sys
from difflib import get_close_matches
from typing import Annotated

import typer

from whyoom.base.errors import WhyoomError
from whyoom.cli.output import even_if_closed
from whyoom.diagnose.catalogue import catalogue
from whyoom.report import reference
from whyoom.report.terminal import write


def _names() -> list[str]:
    return [entry.name for entry in catalogue()]


def causes(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="As a finding names it.", autocompletion=_names)
    ] = None,
) -> None:
    """List the causes that whyoom knows, or explain one."""
    entries = {entry.name: entry for entry in catalogue()}
    if name is not None and name not in entries:
        near = [each for each in entries if name and name.lower() in each] or get_close_matches(name.lower(), entries)
        hint = f"did you mean {' or '.join(near[:3])}?" if near else "`whyoom causes` lists them"
        raise WhyoomError(f"there is no cause {name!r}; {hint}")
    with even_if_closed(sys.stdout):
        write((reference.listing() if name is None else reference.page(entries[name])) + "\n", sys.stdout)
