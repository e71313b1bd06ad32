"""What each cause's file says of it."""

import ast
import inspect
import sys
from typing import NamedTuple

from whyoom.diagnose.cause import Cause
from whyoom.diagnose.causes import CAUSES

KINDS = ("waste", "need", "environment")


class Entry(NamedTuple):
    name: str
    title: str
    explanation: list[str]
    kind: str
    evidence: str
    cure: str


def catalogue() -> list[Entry]:
    entries = [_entry(cause) for cause in CAUSES.values()]
    return sorted(entries, key=lambda entry: (KINDS.index(entry.kind), entry.name))


def _entry(cause: Cause) -> Entry:
    # From the source, since PYTHONOPTIMIZE drops docstrings.
    text = ast.get_docstring(ast.parse(inspect.getsource(sys.modules[cause.module]))) or ""
    title, *explanation, evidence, cure = (" ".join(paragraph.split()) for paragraph in text.split("\n\n"))
    return Entry(
        cause.name, title, explanation, cause.kind, evidence.removeprefix("Evidence: "), cure.removeprefix("Cure: ")
    )
