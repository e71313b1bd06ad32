"""A job in progress: one screen that is redrawn, or plain lines when something has changed."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from rich.text import Text

from whyoom.base.units import MIB, counted, format_duration, format_ranks, format_size
from whyoom.ledger.course import Course
from whyoom.report.model import Finding, Pool, Report
from whyoom.report.shown import describe_ranks, harmless, short, shown_pools
from whyoom.report.terminal.page import Page

SPARKS, LEAST_SPARKS, ROW_WIDTH = "▁▂▃▄▅▆▇█", 8, 58
MOST_OWNERS, LEAST_OWNER_SHARE, MOST_GROUPS = 5, 0.02, 4
NEWS, LEAST_NEWS, QUIET_SECONDS = 0.1, 32 * MIB, 60  # a log gets a line when a pool has moved so far, or after so long
STALE_SECONDS = 10  # the supervisor writes a sample every second


@dataclass(frozen=True)
class Frame:
    report: Report
    courses: dict[str, Course]  # none for a job of many nodes
    seconds: float  # since the job, or the watching, began
    silence: float = 0.0  # since the recording last changed

    @property
    def pools(self) -> list[Pool]:
        return [pool for pool in shown_pools(self.report) if pool.peak_bytes and pool.name != "shm"]

    def now(self, pool: Pool) -> int | None:
        return self.courses[pool.name][-1][1] if pool.name in self.courses else None

    @property
    def progress(self) -> str:
        minutes, seconds = divmod(int(self.seconds), 60)
        steps = self.report.outcome.steps
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" + (f", step {steps:,}" if steps else "")

    @property
    def staleness(self) -> str | None:
        if self.silence < STALE_SECONDS:
            return None
        return f"The recording has not changed for {format_duration(self.silence)}; its job may be suspended or gone."


class Screen(Page):
    def lines(self, frame: Frame, height: int) -> list[Text]:
        """The findings come before the owners, since a small terminal loses the end."""
        report = frame.report
        title = Text(harmless(f"{frame.progress}  {shlex.join(report.command or [])}"), "bold")
        title.truncate(self._width, overflow="ellipsis")
        lines = [title, *self.wrapped(frame.staleness or "", style="yellow"), Text(), *self._pools(frame)]
        for group in report.ranks[:MOST_GROUPS]:
            lines += self.wrapped(describe_ranks(group), f"{format_ranks(group.ranks):<28}  ")
        for finding in report.findings:
            lines += [Text(), *self._finding(finding)]
        lines += self._owners(frame)
        found = counted(len(report.findings), "finding") if report.findings else "No finding"
        return [*lines[: max(0, height - 2)], Text(), Text(f"{found} so far. Ctrl-C leaves the job running.", "dim")]

    def _pools(self, frame: Frame) -> Iterator[Text]:
        for pool in frame.pools:
            now, peak = frame.now(pool), format_size(pool.peak_bytes or 0)
            capacity = f" of {format_size(pool.capacity_bytes)}" if pool.capacity_bytes else ""
            words = (
                f"{pool.name:<8}" + ("" if now is None else f"{format_size(now):>10} now, ") + f"peak {peak}{capacity}"
            )
            room = self._width - ROW_WIDTH
            sparks = _sparks(frame.courses.get(pool.name, []), room) if room >= LEAST_SPARKS else ""
            yield Text.assemble(f"{words:<{ROW_WIDTH}}" if sparks else words, (sparks, "cyan"))
            yield from self.wrapped(_growth(pool), " " * 10, "yellow")

    def _finding(self, finding: Finding) -> Iterator[Text]:
        yield from self.wrapped(_headline(finding), style="bold")
        if finding.where:
            yield from self.place(finding.where)
        yield from self.labelled("fix", finding.fix)

    def _owners(self, frame: Frame) -> Iterator[Text]:
        gpus = [pool for pool in frame.pools if pool.name != "host"]
        if pool := max(gpus or frame.pools, key=lambda pool: pool.peak_bytes or 0, default=None):
            yield from (Text(), self.row(f"{pool.name} at its peak", pool.peak_bytes or 0, "", "bold"))
            rows = sorted(pool.ledger.items(), key=lambda row: -row[1])[:MOST_OWNERS]
            yield from self.bars([row for row in rows if row[1] > (pool.peak_bytes or 0) * LEAST_OWNER_SHARE])


class Log:
    """Remembers what it has said, and says only what is new."""

    def __init__(self) -> None:
        self._sizes: dict[str, int] = {}
        self._said: set[object] = set()
        self._said_at = 0.0

    def news(self, frame: Frame) -> list[str]:
        sizes = {pool.name: frame.now(pool) or pool.peak_bytes or 0 for pool in frame.pools}
        moved = any(
            name not in self._sizes or abs(size - self._sizes[name]) > max(LEAST_NEWS, self._sizes[name] * NEWS)
            for name, size in sizes.items()
        )
        lines = []
        if moved or frame.seconds > self._said_at + QUIET_SECONDS:
            self._sizes, self._said_at = sizes, frame.seconds
            which = "" if frame.courses else " at most"
            lines.append(", ".join(f"{name} {format_size(size)}{which}" for name, size in sizes.items()))
        once: dict[object, str | None] = {"stale": frame.staleness}
        once |= {pool.name: f"{pool.name} {_growth(pool)}" for pool in frame.pools if pool.growth}
        for finding in frame.report.findings:
            at = f" {short(finding.where)}" if finding.where else ""
            once[finding.cause, finding.pool, finding.holder] = f"{_headline(finding)}{at}"
        lines += [words for key, words in once.items() if words and key not in self._said]
        self._said.update(key for key, words in once.items() if words)
        return [harmless(f"{frame.progress}: {line}") for line in lines if line]


def _headline(finding: Finding) -> str:
    facts = [finding.cause, finding.bytes and format_size(finding.bytes), finding.ranks and format_ranks(finding.ranks)]
    return f"{finding.summary} ({', '.join(str(fact) for fact in facts if fact)})"


def _growth(pool: Pool) -> str:
    if (growth := pool.growth) is None:
        return ""
    full = f"; full in {format_duration(growth.full_in_seconds)} at that rate" if growth.full_in_seconds else ""
    if growth.bytes_per_step is None:
        return f"grows {format_size(growth.bytes_per_second or 0)} a second{full}"
    return f"grows {format_size(growth.bytes_per_step)} a step{full}"


def _sparks(course: Course, width: int) -> str:
    """Each column has the highest of its time, so that no peak is lost, or else the last size before it."""
    if len(course) < 2 or (span := course[-1][0] - course[0][0]) <= 0:
        return ""
    columns: dict[int, list[int]] = {}
    for time, size in course:
        columns.setdefault(int((time - course[0][0]) / span * (width - 1)), []).append(size)
    highest, sparks, sizes = max(size for _, size in course) or 1, "", [0]
    for column in range(width):
        sizes = columns.get(column, sizes[-1:])
        sparks += SPARKS[max(sizes) * (len(SPARKS) - 1) // highest]
    return sparks
