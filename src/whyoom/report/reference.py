"""The catalogue of causes, for a terminal and for the docs."""

from itertools import groupby
from textwrap import fill

from whyoom.diagnose.catalogue import Entry, catalogue

WIDTH = 100
_KINDS = {
    "waste": "Waste can go without changing what the job computes, or nearly.",
    "need": "A need is what the job requires as it is written.",
    "environment": "The environment is outside the job.",
}


def listing() -> str:
    lines = []
    for kind, entries in groupby(catalogue(), lambda entry: entry.kind):
        lines += [_KINDS[kind], *(_filled(entry.title, f"  {entry.name:<25}") for entry in entries), ""]
    return "\n".join([*lines, "More: whyoom causes NAME"])


def page(entry: Entry) -> str:
    rows = [_filled(text, f"  {label:<10}") for label, text in (("evidence", entry.evidence), ("cure", entry.cure))]
    return "\n\n".join(
        [_filled(f"{entry.name} ({entry.kind}): {entry.title}"), *map(_filled, entry.explanation), "\n".join(rows)]
    )


def markdown() -> str:
    parts = [
        "# Every cause",
        "`make reference` writes this page from `src/whyoom/diagnose/causes`. [Causes](causes.md) has the rules.",
    ]
    for kind, entries in groupby(catalogue(), lambda entry: entry.kind):
        parts += [f"## {kind.capitalize()}", _KINDS[kind]]
        for entry in entries:
            facts = f"- **Evidence.** {entry.evidence}\n- **Cure.** {entry.cure}"
            parts += [f"### {entry.name}", " ".join([entry.title, *entry.explanation]), facts]
    return "\n\n".join(parts) + "\n"


def _filled(text: str, label: str = "") -> str:
    return fill(text, WIDTH, initial_indent=label, subsequent_indent=" " * len(label), break_on_hyphens=False)
