"""What a process was doing at each time, as far as its recorded passes tell."""

from bisect import bisect_right
from statistics import median
from typing import NamedTuple

from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.passes import Phase
from whyoom.ledger.process import Process
from whyoom.record.events import Pass


class Span(NamedTuple):
    start: float
    end: float
    phase: Phase
    step: int  # completed before it


class Phases:
    def __init__(self, process: Process | None, began: float, ended: float) -> None:
        """A job in which no model was seen has none."""
        passes = [each for each in process.passes if each.tick] if process else []
        self.process = process
        self.passes: list[tuple[Pass, Span]] = []
        self._spans: list[Span] = []
        if process is None or not passes:
            return
        ended = process.exit.time if process.exit else ended
        following = {each.tick - 1: each.time for each in passes}
        usual = median([following[each.tick] - each.time for each in passes if each.tick in following] or [0.0])
        states = process.states if isinstance(process, GpuProcess) else []
        seen = {each.tick: each.time for each in process.peak_layouts} | {each.tick: each.time for each in states}
        for each, after in zip(passes, [*passes[1:], None], strict=True):
            # Where the next pass was not kept, this one is taken to have been as long as most, or to have lasted
            # until its last layout.
            guess = min(max(each.time + usual, seen.get(each.tick, 0)), after.time) if after else max(each.time, ended)
            end = following.get(each.tick, guess)
            self.passes.append((each, Span(each.time, end, process.passes.phase(each.tick), each.step)))
        self._spans = [Span(began, passes[0].time, "load", 0), *(span for _, span in self.passes)]

    def at(self, time: float) -> tuple[Span, Pass | None] | None:
        """The last pass that is known to have begun by then. It may have ended."""
        index = bisect_right(self._spans, time, key=lambda span: span.start) - 1
        if index < 0 or time > self._spans[-1].end:
            return None
        return self._spans[index], self.passes[index - 1][0] if index else None

    def stretches(self) -> list[Span]:
        """Of one phase each. Two evaluations with steps between them are not joined, though no such step was kept."""
        joined: list[Span] = []
        for span in self._spans:
            if joined and joined[-1].phase == span.phase and (span.phase == "train" or joined[-1].step == span.step):
                joined[-1] = joined[-1]._replace(end=span.end)
            else:
                joined.append(span)
        return joined
