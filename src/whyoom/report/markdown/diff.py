"""What `whyoom diff` found, as Markdown for a pull request."""

from collections.abc import Iterator

from whyoom.report.markdown import code, document, finding, table, text
from whyoom.report.model.diff import Diff, FindingChange, SiteChange
from whyoom.report.rows import diff as rows
from whyoom.report.shown import short


def to_markdown(diff: Diff) -> bytes:
    return document(_blocks(diff))


def _blocks(diff: Diff) -> Iterator[str]:
    yield f"### {text(diff.summary)}"
    yield f"**{text(diff.gate.summary)}**" if diff.gate else ""
    yield from (f"> {text(caveat)}" for caveat in diff.caveats)
    tables = list(rows.tables(diff))
    cells = []
    for each in tables:
        name, *sizes = map(text, each.peak)
        cells += [[f"**{name}**", *sizes], *([text(cell) for cell in row] for row in each.owners)]
    yield table(["", "Before", "After", "Change", ""], cells, range(1, 5)) if cells else ""
    yield from (_finding(diff, each) for each in diff.findings)
    for each in tables:
        header = [f"Line that allocated ({text(each.peak.name)})", "Owner", "Change"]
        yield table(header, map(_site, each.sites), [2]) if each.sites else ""
    differed = [[label, code(words)] for label, words in rows.differed(diff)]
    yield table(["What differed", ""], differed) if differed else ""


def _finding(diff: Diff, found: FindingChange) -> str:
    if found.change == "appeared":
        return f"Appeared: {finding(found)}"
    facts = (code(found.cause), code(short(found.where)) if found.where else "", text(rows.amount(found)))
    return f"{rows.fate(diff, found).capitalize()}: {text(found.summary)} ({', '.join(filter(None, facts))})"


def _site(site: SiteChange) -> list[str]:
    place = f"{code(short(site.where))} {code(site.where.source or '')}".rstrip()
    return [place, text(rows.about(site)), text(rows.signed(site.after_bytes - site.before_bytes))]
