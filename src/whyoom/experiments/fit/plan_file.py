"""Writes a plan for a person to read, edit and commit. `cures/plan.py` reads it."""

from textwrap import wrap

import msgspec

from whyoom.base.redaction import redact_code
from whyoom.record.plan import FIRST_WORDS, FORMAT, LAST_WORDS, Change
from whyoom.report.shown import harmless

WIDTH = 100


def content(about: str, changes: list[tuple[Change, str]]) -> bytes:
    """Each change has its comment."""
    parts = [_comment(f"{FIRST_WORDS} {about}"), f"format = {FORMAT}\n"]
    for change, remark in changes:
        parts += ["\n", _comment(remark), "[[change]]\n"]
        for name, value in msgspec.to_builtins(change).items():
            line = msgspec.toml.encode({name: value}).decode()
            short = line.replace("[\n    ", "[").replace(",\n    ", ", ").replace(",\n]", "]")
            parts.append(short if len(short) <= WIDTH else line)
    return "".join([*parts, "\n", _comment(LAST_WORDS)]).encode()


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in wrap(harmless(redact_code(text)), WIDTH, break_on_hyphens=False))
