"""The report as Markdown, for an issue or a pull request, and the pieces of which other verbs make theirs."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from whyoom.base.units import format_ranks, format_size
from whyoom.report.model import Finding, Pool, Report
from whyoom.report.shown import describe_program, describe_ranks, describe_temporaries, harmless, short, shown_pools

# Besides Markdown's own signs, GitHub acts on @names, #numbers, :emoji:, $maths$ and bare addresses.
_SIGNS = re.compile(r"[\\`*_\[\]<>|~&$!]|^[-+=#]|(?<=\d)[.)](?= |$)")
_LINKED = re.compile(r"(?<=@)|(?<=#)(?=\d)|(?<=:)(?=//|[a-z_+-]+:)|(?<=www)(?=\.)")


def text(words: str) -> str:
    """Stays text, in a paragraph or a cell. What the sentence has between backticks is set as code."""
    parts = harmless(words).split("`")
    if len(parts) % 2 == 0:
        parts = ["`".join(parts)]
    return "".join(code(part) if number % 2 else _escaped(part) for number, part in enumerate(parts))


def _escaped(words: str) -> str:
    def escape(sign: re.Match[str]) -> str:
        begins_a_list = words[: sign.start()].strip().isdigit()
        return sign[0] if sign[0] in ".)" and not begins_a_list else f"\\{sign[0]}"

    return _LINKED.sub("&#8288;", _SIGNS.sub(escape, words))


def code(words: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", words)), default=0) + 1)
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{harmless(words)}{pad}{fence}" if words.strip() else ""


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> str:
    """The cells are Markdown already. `right` are the columns of numbers."""
    aligned = set(right)
    rule = ["---:" if column in aligned else "---" for column in range(len(header))]
    return "\n".join(
        "| " + " | ".join(re.sub(r"(?<!\\)\|", r"\\|", cell) for cell in row) + " |" for row in (header, rule, *rows)
    )


def document(blocks: Iterable[str]) -> bytes:
    return ("\n\n".join(filter(None, blocks)) + "\n").encode(errors="replace")


def finding(found: Finding) -> str:
    size = f" ({format_size(found.bytes)})" if found.bytes else ""
    place = f"{code(short(found.where))} {code(found.where.source or '')}".rstrip() if found.where else ""
    items = [
        place,
        f"On {format_ranks(found.ranks)}" if found.ranks else "",
        f"Held by {code(found.held_by)}" if found.held_by else "",
        *map(text, found.evidence),
        *(f"Fix: {text(fix)}" for fix in [option.text for option in found.options] or [found.fix]),
        f"{code(found.cause)} on {code(found.pool)}, {found.certainty}",
    ]
    return "\n".join([f"**{text(found.summary)}**{size}", "", *(f"- {item}" for item in items if item)])


def to_markdown(report: Report) -> bytes:
    return document(_blocks(report))


def _blocks(report: Report) -> Iterator[str]:
    yield f"### {text(report.outcome.summary)}"
    yield code(shlex.join(report.command)) if report.command else ""
    if reading := report.reading:
        yield code(reading.quote or "")
    yield from (text(remedy.summary) for remedy in report.remedies)
    yield from map(finding, report.findings)
    yield _ledgers([pool for pool in shown_pools(report) if pool.peak_bytes])
    yield "\n".join(f"- {format_ranks(group.ranks)}: {text(describe_ranks(group))}" for group in report.ranks)
    for program in report.programs:
        yield f"Inside {code(program.name)}: {describe_program(program)}"
        yield "\n".join(f"- {format_size(each.bytes)}: {text(describe_temporaries(each))}" for each in program.largest)
    if reading:
        yield from (f"Ruled out: {text(words)}" for words in reading.ruled_out)
        yield from (f"Inconsistent: {text(words)}" for words in reading.contradictions)
        yield f"Try: {text(reading.advice)}" if reading.advice else ""
        yield f"Next: {code(reading.next_command)}" if reading.next_command else ""
    yield from map(text, report.notes)


def _ledgers(pools: list[Pool]) -> str:
    if not pools:
        return ""
    owners = sorted({owner for pool in pools for owner in pool.ledger}, key=lambda owner: (-_most(pools, owner), owner))
    rows = (
        [
            f"{code(pool.name)} ({format_ranks(pool.ranks)})" if pool.ranks else code(pool.name),
            *(format_size(size) if size else "" for size in (pool.capacity_bytes, pool.peak_bytes)),
            *(format_size(pool.ledger[owner]) if pool.ledger.get(owner) else "" for owner in owners),
        ]
        for pool in pools
    )
    return table(["Pool", "Capacity", "Peak", *map(text, owners)], rows, range(1, len(owners) + 3))


def _most(pools: list[Pool], owner: str) -> int:
    return max(pool.ledger.get(owner, 0) for pool in pools)
