"""A process's passes in order, and the phases that follow from which of them a backward pass went through."""

import math
from bisect import bisect_right
from collections import defaultdict
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from whyoom.record.events import DeviceCounts, DeviceLayout, Exit, Pass, Refusal
from whyoom.record.reader import Events

# A pass without a backward pass, such as a teacher's, is training if it comes in most steps.
MOST_STEPS, LEAST_STEPS = 0.75, 3

Phase = Literal["load", "train", "evaluate"]


def counts_on(device: int, recorded: Pass) -> DeviceCounts:
    return recorded.devices[device] if device < len(recorded.devices) else DeviceCounts(0, 0, 0)


class Passes(list[Pass]):
    def __init__(self, events: Events, device: int | None) -> None:
        """Their floors and tops are those of `device`, or of the host."""
        latest = {each.tick: each for each in sorted(events.all(Pass), key=lambda each: each.edition)}
        self._ticks = sorted(latest)
        for recorded in map(latest.__getitem__, self._ticks):
            counts = recorded if device is None else counts_on(device, recorded)
            self.append(replace(recorded, floor=counts.floor, top=counts.top))
        refused = [each for each in events.all(DeviceLayout) if each.refused]
        refused_at = [each.time for each in events.all(Refusal)] + [each.time for each in refused]
        self._last_refused_at = max(refused_at, default=-math.inf)
        self._refused_ticks = {each.tick for each in refused}
        self._exit = events.last(Exit)

    def at(self, tick: int) -> Pass | None:
        """That pass or, if it was too ordinary to be kept, the last one before it."""
        index = bisect_right(self._ticks, tick)
        return self[index - 1] if index else None

    def during(self, time: float) -> Pass | None:
        return next((each for each in reversed(self) if each.time <= time), None)

    def by_step(self) -> dict[int, Pass]:
        """The first of each step, in order. In a job that takes none, each pass is a step."""
        trains = any(each.step for each in self)
        return dict(sorted({each.step if trains else each.tick: each for each in reversed(self) if each.tick}.items()))

    def like(self, model: Pass) -> list[Pass]:
        """The passes made by the same call, in the same mode."""
        return self._kinds[model.site, model.training]

    def phase(self, tick: int) -> Phase:
        found = self.at(tick)
        if found is None or not found.tick:
            return "load"
        if found.backward or (found.graph and found.training and not self.is_never_used(found)):
            return "train"
        return "train" if not found.graph and (found.site, found.training) in self._in_most_steps else "evaluate"

    def is_never_used(self, recorded: Pass) -> bool:
        """Whether its graph met no backward pass. A job that was cut short gets the benefit of the doubt."""
        if self.longest_wait(recorded):
            return False
        if not recorded.graph or self._is_judged(recorded):
            return recorded.graph and not recorded.backward
        verdicts = [each.backward for each in self.like(recorded) if self._is_judged(each)]
        if verdicts:
            return not any(verdicts)
        has_ended_well = self._exit is not None and self._exit.error is None and not self._exit.stopped
        may_have_given_up = recorded.time <= self._last_refused_at  # a launcher may catch the error, and exit
        return not recorded.training or (has_ended_well and not may_have_given_up)

    def _is_judged(self, recorded: Pass) -> bool:
        """A pass that ran out never got as far as its backward pass, even if the job went on."""
        return bool(recorded.backward) or (recorded.backward is False and recorded.tick not in self._refused_ticks)

    def longest_wait(self, recorded: Pass) -> int:
        """The most steps after which a backward pass came for a graph of this kind."""
        return self._waits.get((recorded.site, recorded.training), 0)

    @cached_property
    def _kinds(self) -> dict[tuple[int, bool], list[Pass]]:
        kinds = defaultdict(list)
        for each in self:
            if each.tick:
                kinds[each.site, each.training].append(each)
        return kinds

    @cached_property
    def _waits(self) -> dict[tuple[int, bool], int]:
        waits = {kind: max(each.waited for each in passes) for kind, passes in self._kinds.items()}
        return {kind: steps for kind, steps in waits.items() if steps >= LEAST_STEPS}

    @cached_property
    def _in_most_steps(self) -> set[tuple[int, bool]]:
        # Only where no pass is missing from the record does an absence mean anything.
        unbroken = [each for index, each in enumerate(self) if each.tick == index]
        steps = {each.step for each in unbroken}
        seen = {kind: {each.step for each in passes} & steps for kind, passes in self._kinds.items()}
        return {kind for kind, own in seen.items() if len(own) >= max(LEAST_STEPS, len(steps) * MOST_STEPS)}
