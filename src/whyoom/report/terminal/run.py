"""The report on one screen: what happened, the cause, and then the ledger."""

import shlex
from collections.abc import Iterator
from typing import TextIO

from rich.text import Text

from whyoom.base.cards import CARDS
from whyoom.base.units import MIB, counted, format_ranks, format_size
from whyoom.record.terms import ON_THE_HOST
from whyoom.report.model import Failure, Finding, Pool, Report, Steering
from whyoom.report.shown import describe_program, describe_ranks, describe_temporaries, harmless, short, shown_pools
from whyoom.report.terminal import display
from whyoom.report.terminal.page import Page
from whyoom.report.terminal.reading import ReadingPage

LEAST_OWNER_SHARE = 0.02  # smaller owners share a row
MOST_FINDINGS, MOST_HOLDERS, LEAST_HOLDER_SHARE = 3, 5, 0.05
MOST_STEERED, MOST_GROUPS = 4, 6


def show(report: Report, stream: TextIO, more: bool) -> None:
    """`more` is for the end of a run: the short form, and how to get the long one."""
    if reading := report.reading:
        display(lambda width: ReadingPage(report, reading, width).lines(), stream)
    else:
        display(lambda width: _RunPage(report, width, more).lines(), stream)


class _RunPage(Page):
    def __init__(self, report: Report, width: int, brief: bool) -> None:
        super().__init__(width)
        self._report, self._brief = report, brief
        failure = report.outcome.failure
        self._pools = shown_pools(report)
        self._pool = _focus(self._pools, failure)
        self._failure = failure if failure and failure.pool == self._pool.name and failure.ledger else None
        self._ledger = self._failure.ledger or {} if self._failure else self._pool.ledger
        self._total = sum(self._ledger.values())

    def lines(self) -> Iterator[Text]:
        report, failure = self._report, self._report.outcome.failure
        findings = report.findings[:MOST_FINDINGS] if self._brief else report.findings
        if self._brief:
            yield Text()
        yield from self.wrapped(report.outcome.summary, style="bold red" if failure else "bold")
        for refusal in filter(None, (failure, *report.outcome.survived[: 0 if failure else 1])):
            yield from self._refusal(refusal)
        for remedy in report.remedies:
            yield from self.wrapped(remedy.summary)
        for finding in findings:
            yield Text()
            yield from self._finding(finding)
        yield from self._ledger_rows()
        for pool in self._pools:
            if report.ranks and pool.ranks and pool is not self._pool and pool.name not in ON_THE_HOST:
                continue  # the table of ranks has it
            if pool.peak_bytes and (pool is not self._pool or pool.peak_bytes > self._total * (1 + LEAST_OWNER_SHARE)):
                yield self.row(f"{pool.name} peak", pool.peak_bytes, _of_capacity(pool) + _named(pool))
        yield from self._ranks()
        if not self._brief or not any(finding.kind == "waste" for finding in findings):
            yield from self._holders()
        if not self._brief or not findings:
            yield from self._modules()
        yield from self._programs()
        yield from self._steered()
        closing = [*report.notes]
        if closing or self._brief:
            yield Text()
        for note in closing:
            yield from self.wrapped(note, style="dim")
        if self._brief and report.recording:
            hidden = len(report.findings) - len(findings)
            label = counted(hidden, "more finding") if hidden else "More"
            yield Text(harmless(f"{label}: whyoom explain {shlex.quote(report.recording)}"), "dim")
        if self._brief:
            yield from self._way_to_fit()

    def _way_to_fit(self) -> Iterator[Text]:
        report, prediction, options = self._report, self._report.prediction, []
        if prediction:
            options = ["--gpu", prediction.card + (f":{prediction.count}" if prediction.count > 1 else "")]
            listed = CARDS.get(prediction.card)
            if self._pool.capacity_bytes and (listed is None or self._pool.capacity_bytes != listed.total):
                options += ["--gpu-memory", f"{self._pool.capacity_bytes // MIB}MiB"]
        is_too_large = report.outcome.ran_out_of == "gpu" and any(each.kind == "need" for each in report.findings)
        has_levers = bool(report.findings or report.outcome.steps) and not report.serving
        if report.command and has_levers and (prediction.fits is False if prediction else is_too_large):
            yield Text(harmless(f"To make it fit: whyoom fit {shlex.join([*options, *report.command])}"), "bold")

    def _finding(self, finding: Finding) -> Iterator[Text]:
        fix = finding.fix
        pool, failure = (
            next((each for each in self._pools if each.name == finding.pool), None),
            self._report.outcome.failure,
        )
        is_here = pool and (not pool.ranks or set(pool.ranks) & set(finding.ranks))
        if (
            pool
            and is_here
            and finding.bytes
            and pool.peak_bytes
            and pool.name != "shm"
            and not (failure and failure.pool == pool.name)
        ):
            whose = "the" if pool is self._pool else f"the {pool.name}"
            allocated = (
                0 if finding.cause == "stray-context" else pool.peak_allocated_bytes or 0
            )  # that is the driver's
            what, peak = ("allocated peak", allocated) if allocated > finding.bytes else ("peak", pool.peak_bytes)
            size = format_size(peak - finding.bytes)
            fix += f"; {whose} {what} drops to about {size}"
        yield from self.finding(finding, fix)

    def _refusal(self, refusal: Failure) -> Iterator[Text]:
        if refusal.where:
            yield from self.place(refusal.where)
        if refusal.requested_bytes and refusal.refusals:
            words = format_size(refusal.requested_bytes)
            if refusal.requested_shape:
                words += f" for {'×'.join(map(str, refusal.requested_shape))} {refusal.requested_dtype}"
            if refusal.free_bytes is not None:
                words += f"; {format_size(refusal.free_bytes)} was free"
            if refusal.largest_free_block_bytes:
                words += f", and the largest cached block was {format_size(refusal.largest_free_block_bytes)}"
            yield from self.wrapped(words, f"  {'refused':<12}  ")

    def _ledger_rows(self) -> Iterator[Text]:
        pool = self._pool
        if not self._ledger or self._total <= 0:
            return
        yield Text()
        when = "" if self._failure else _when(pool) + _named(pool)
        ranks = f", with {format_ranks(pool.ranks)}" if len(self._pools) < len(self._report.pools) else ""
        title = f"{pool.name} at the failure" if self._failure else f"{pool.name} peak"
        yield self.row(title, self._total, _of_capacity(pool) + when + ranks, "bold")
        large = {owner: size for owner, size in self._ledger.items() if abs(size) >= self._total * LEAST_OWNER_SHARE}
        shown = large if self._brief else {owner: size for owner, size in self._ledger.items() if size}
        rows = sorted(shown.items(), key=lambda row: -row[1])
        if rest := self._total - sum(size for _, size in rows):
            rows.append(("the rest", rest))
        yield from self.bars(rows)

    def _ranks(self) -> Iterator[Text]:
        groups = self._report.ranks
        if groups:
            yield Text()
        for group in groups[: MOST_GROUPS - 1] + groups[MOST_GROUPS - 1 :][-1:]:
            yield from self.wrapped(describe_ranks(group), f"{format_ranks(group.ranks):<28}  ")
        if hidden := groups[MOST_GROUPS - 1 : -1]:
            yield Text(f"and {counted(sum(len(group.ranks) for group in hidden), 'other rank')}, in the JSON", "dim")

    def _holders(self) -> Iterator[Text]:
        holders = self._report.holders
        if self._brief:
            least = self._total * LEAST_HOLDER_SHARE
            holders = [each for each in holders if each.pool == self._pool.name and each.bytes > least][:MOST_HOLDERS]
        for number, holder in enumerate(holders):
            if not number or holder.pool != holders[number - 1].pool:
                on = "" if self._pool.name == "host" else f" on {holder.pool}"
                yield from (Text(), Text(f"largest holders{on}", "bold"))
            made = f", made at {short(holder.where)}" if holder.where else ""
            yield from self.wrapped(f"{holder.held_by}: {holder.owner}{made}", f"  {format_size(holder.bytes):>10}  ")

    def _modules(self) -> Iterator[Text]:
        modules = (self._failure or self._pool).modules
        if self._brief:
            modules = [module for module in modules if module.bytes > self._total * LEAST_HOLDER_SHARE][:MOST_HOLDERS]
        if modules:
            yield from (Text(), Text("by module", "bold"))
        for module in modules:
            large = {owner: size for owner, size in module.ledger.items() if size >= module.bytes * LEAST_HOLDER_SHARE}
            owners = ", ".join(f"{owner} {format_size(size)}" for owner, size in large.items())
            yield from self.wrapped(f"{module.name}: {owners}", f"  {format_size(module.bytes):>10}  ")

    def _programs(self) -> Iterator[Text]:
        for program in self._report.programs:
            yield Text()
            yield from self.wrapped(f"inside {program.name}: {describe_program(program)}", style="bold")
            for kind in program.largest[: MOST_HOLDERS if self._brief else None]:
                yield from self.wrapped(describe_temporaries(kind), f"  {format_size(kind.bytes):>10}  ")

    def _steered(self) -> Iterator[Text]:
        lines: dict[tuple[str, int], list[Steering]] = {}
        for each in self._report.prediction.steered if self._report.prediction else ():
            lines.setdefault((each.where.file, each.where.line), []).append(each)
        shown = list(lines.values())[: MOST_STEERED if self._brief else None]
        if shown:
            yield from (Text(), Text("steered by a placeholder, so a real run may differ", "bold"))
        for first, *others in shown:
            words = ", ".join(dict.fromkeys(f"a {each.how}" for each in (first, *others)))
            if first.lost:
                words += "; too large to follow"
            if first.inside:
                words += f"; in {first.inside}"
            yield from self.wrapped(
                f"{first.where.source or ''}  ({words})".lstrip(), f"  {harmless(short(first.where)):<12}  "
            )
        if len(shown) < len(lines):
            yield Text(f"  and {len(lines) - len(shown)} more", "dim")


def _focus(pools: list[Pool], failure: Failure | None) -> Pool:
    """The pool that ran out, or else the fullest GPU, or else the host."""
    gpus = [pool for pool in pools if pool.name not in ON_THE_HOST]
    return max(
        (pool for pool in gpus if failure is None or pool.name == failure.pool),
        key=lambda pool: pool.peak_bytes or 0,
        default=next(iter(pools), Pool("host", None, None, None, None, None, {})),
    )


def _of_capacity(pool: Pool) -> str:
    return f" of {format_size(pool.capacity_bytes)}" if pool.capacity_bytes else ""


def _named(pool: Pool) -> str:
    return f', in "{pool.named_phase}"' if pool.named_phase else ""


def _when(pool: Pool) -> str:
    if pool.phase == "train" and pool.stage:
        return f", in step {(pool.step or 0) + 1:,} ({pool.stage})"
    return {
        "load": ", while loading",
        "evaluate": ", in evaluation",
        "train": f", after step {pool.step or 0:,}",
        None: "",
    }[pool.phase]
