"""The report of a log, a paste or nvidia-smi on one screen: what is known, then what is only suspected."""

from collections.abc import Iterator

from rich.text import Text

from whyoom.base.units import counted, format_size
from whyoom.report.model import Failure, Pool, Reading, Report
from whyoom.report.shown import harmless, owner_names
from whyoom.report.terminal.page import Page

MOST_CARDS, MOST_PROCESSES = 16, 4


class ReadingPage(Page):
    def __init__(self, report: Report, reading: Reading, width: int) -> None:
        super().__init__(width)
        self._report, self._reading = report, reading

    def lines(self) -> Iterator[Text]:
        report, reading, failure = self._report, self._reading, self._report.outcome.failure
        claims = [finding for finding in report.findings if finding.certainty != "possible"]
        others = [pool for pool in report.pools if not (failure and failure.ledger and pool.name == failure.pool)]
        yield from self.wrapped(report.outcome.summary, style="bold red" if failure else "bold")
        yield from self._message()
        parts = [
            *(self.finding(finding, finding.fix) for finding in claims),
            self._balance(failure) if failure else (),
            self._cards(others),
            (*self.labelled("ruled out", *reading.ruled_out), *self.labelled("inconsistent", *reading.contradictions)),
            self._suspects(bool(claims)),
            (line for note in report.notes for line in self.wrapped(note, style="dim")),
        ]
        for part in filter(None, map(list, parts)):
            yield from (Text(), *part)
        if reading.next_command:
            words = "To settle it" if failure else "To see where a job's memory goes"
            yield from (Text(), Text.assemble(f"{words}: ", (harmless(reading.next_command), "bold")))

    def _message(self) -> Iterator[Text]:
        reading = self._reading
        yield from self.labelled(f"line {reading.line:,}" if reading.line else "message", reading.quote)
        if reading.where:
            yield from self.place(reading.where)
        if reading.rank is not None:
            after = f"; {counted(reading.echoes, 'other')} failed after it" if reading.echoes else ""
            yield from self.labelled("rank", f"{reading.rank}{after}")
        yield from self.labelled("try", reading.advice)

    def _balance(self, failure: Failure) -> Iterator[Text]:
        if not failure.ledger or not failure.capacity_bytes:
            return
        used = sum(failure.ledger.values())
        yield self.row(f"{failure.pool} at the failure", used, f" of {format_size(failure.capacity_bytes)}", "bold")
        if "held" in failure.ledger or failure.allocated_bytes == 0:
            names = owner_names(failure)
            rows = [(names[owner], size) for owner, size in failure.ledger.items()]
            yield from self.bars(rows if failure.free_bytes is None else [*rows, ("free", failure.free_bytes)])

    def _cards(self, pools: list[Pool]) -> Iterator[Text]:
        shown = [pool for pool in pools if pool.peak_bytes is not None or self._processes(pool)]
        for pool in shown[:MOST_CARDS]:
            if pool.peak_bytes is None:
                yield Text(pool.name, "bold")
            else:
                capacity = f" of {format_size(pool.capacity_bytes)}" if pool.capacity_bytes else ""
                yield self.row(
                    pool.name, pool.peak_bytes, f"{capacity}, {pool.card}" if pool.card else capacity, "bold"
                )
            for name, size in self._processes(pool)[: MOST_PROCESSES if len(shown) <= 2 else 1]:
                yield from self.wrapped(name, f"  {format_size(size):>10}  ")
        if len(shown) > MOST_CARDS:
            yield Text(f"and {len(shown) - MOST_CARDS} more", "dim")

    def _processes(self, pool: Pool) -> list[tuple[str, int]]:
        return [(holder.held_by, holder.bytes) for holder in self._report.holders if holder.pool == pool.name]

    def _suspects(self, after_claims: bool) -> Iterator[Text]:
        suspects = [finding for finding in self._report.findings if finding.certainty == "possible"]
        if suspects:
            open_question = self._report.outcome.failure and not after_claims
            yield Text(
                "The text cannot tell why. Possible"
                if open_question
                else "Also possible"
                if after_claims
                else "Possible",
                "bold",
            )
        width = max((len(finding.cause) for finding in suspects), default=0)
        for finding in suspects:
            facts = "".join(f" {fact[0].upper()}{fact[1:]}." for fact in finding.evidence)
            yield from self.wrapped(f"{finding.summary}{facts} If so, {finding.fix}.", f"  {finding.cause:<{width}}  ")
