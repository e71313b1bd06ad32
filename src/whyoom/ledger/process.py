"""One process of a run: its sites, passes and looks, put in order."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from msgspec.structs import replace

from whyoom.record.events import (
    Block,
    Checkpointing,
    DeviceLayout,
    Exit,
    Finalized,
    Framework,
    Holding,
    KernelError,
    Layout,
    Loader,
    Look,
    Name,
    Pass,
    Phase,
    Queue,
    Rank,
    Refusal,
    Remedied,
    Site,
    Steered,
    Traced,
    Weights,
)
from whyoom.record.reader import Events
from whyoom.record.terms import is_users

RISEN_SINCE = 1.05  # since the crest before; an exit by itself raises the peak by less
MOST_FRAMES = 512  # a damaged recording may have a loop in its sites

# A pass without a backward pass, such as a teacher's, is training if it comes in most steps.
MOST_STEPS, LEAST_STEPS = 0.75, 3


class Place(NamedTuple):
    file: str
    line: int
    function: str = ""


class Process:
    def __init__(
        self, events: Events, surveys: list[Layout], libraries: tuple[str, ...], device: int | None = None
    ) -> None:
        """Its looks show only what is on `device`, or on the host."""
        self.pid = events.pid
        self.crests = events.all(Layout)
        self.layouts = self.crests + surveys
        self.looks = [
            replace(look, holdings=[holding for holding in look.holdings if holding.device == device])
            for look in events.all(Look)
        ]
        self.on_device, self.is_imported = device is not None, False
        self.loaders, self.phase_changes = events.all(Loader), events.all(Phase)
        self.refusals, self.steered = events.all(Refusal), events.all(Steered)
        self.kernel_errors = events.all(KernelError)
        refused_at = [each.time for each in self.refusals]
        refused_at += [each.time for each in events.all(DeviceLayout) if each.refused]
        self._last_refused_at = max(refused_at, default=-math.inf)
        self._refused_ticks = {each.tick for each in events.all(DeviceLayout) if each.refused}
        self.queues, self.finalized = events.all(Queue), events.all(Finalized)
        self.weights, self.checkpointing = events.all(Weights), events.all(Checkpointing)
        self.remedied = {each.name: each for each in sorted(events.all(Remedied), key=lambda each: each.count)}
        self.runtime = next((each.name for each in events.all(Framework) if not each.folder), None)  # if not Python
        self.started = events.image / 1e6
        self.exit, self.rank = events.last(Exit), events.last(Rank)
        self.traced = {line for traced in events.all(Traced) for line in traced.lines}
        latest = {each.tick: each for each in sorted(events.all(Pass), key=lambda each: each.edition)}
        self.passes = [latest[tick] for tick in sorted(latest)]
        self._ticks = sorted(latest)
        self._sites = {site.id: site for site in events.all(Site)}
        self._names = {name.id: name.text for name in events.all(Name)}
        self._libraries = libraries
        self._stacks: dict[int, list[Place]] = {}
        self._places: dict[int, Place | None] = {}

    def stack(self, site: int) -> list[Place]:
        """Innermost first."""
        if site not in self._stacks:
            places: list[Place] = []
            frame = self._sites.get(site)
            while frame and len(places) < MOST_FRAMES:
                places.append(Place(self._names.get(frame.file, ""), frame.line, self._names.get(frame.function, "")))
                frame = self._sites.get(frame.parent)
            self._stacks[site] = places
        return self._stacks[site]

    def places(self, site: int) -> Iterator[Place]:
        """The lines of the user's own, innermost first."""
        return (place for place in self.stack(site) if is_users(place.file, self._libraries))

    def place(self, site: int) -> Place | None:
        if site not in self._places:
            self._places[site] = next(self.places(site), None)
        return self._places[site]

    def lines_behind(self, blocks: list[Block]) -> dict[tuple[str, int], int]:
        """For every line on these blocks' stacks, the bytes allocated beneath it."""
        lines: Counter[tuple[str, int]] = Counter()
        for block in blocks:
            lines.update({place[:2]: block.size for place in self.stack(block.site)})
        return lines

    def pass_at(self, tick: int) -> Pass | None:
        """That pass or, if it was too ordinary to be kept, the last one before it."""
        index = bisect_right(self._ticks, tick)
        return self.passes[index - 1] if index else None

    def pass_during(self, time: float) -> Pass | None:
        return next((each for each in reversed(self.passes) if each.time <= time), None)

    def is_tearing_down(self, layout: Layout) -> bool:
        """An exiting interpreter frees its arrays but stays as large, so it resembles its peak in size alone.

        Its first crest is taken before anything large has gone.
        """
        if self.exit is None or self.exit.stopped or layout.time <= self.exit.time:
            return False
        first = next((crest for crest in self.crests if crest.time > self.exit.time), None)
        before = max((crest.anon for crest in self.crests if crest.time <= self.exit.time), default=0)
        return layout is not first or layout.anon < before * RISEN_SINCE

    def like(self, model: Pass) -> list[Pass]:
        """The passes made by the same call, in the same mode."""
        return self._kinds[model.site, model.training]

    def phase(self, tick: int) -> Literal["load", "train", "evaluate"]:
        found = self.pass_at(tick)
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
        has_ended_well = self.exit is not None and self.exit.error is None and not self.exit.stopped
        may_have_given_up = recorded.time <= self._last_refused_at  # a launcher may catch the error, and exit
        return not recorded.training or (has_ended_well and not may_have_given_up)

    def _is_judged(self, recorded: Pass) -> bool:
        """A pass that ran out never got as far as its backward pass, even if the job went on."""
        return bool(recorded.backward) or (recorded.backward is False and recorded.tick not in self._refused_ticks)

    def longest_wait(self, recorded: Pass) -> int:
        """The most steps after which a backward pass came for a graph of this kind."""
        return self._waits.get((recorded.site, recorded.training), 0)

    def history(self, holding: Holding) -> list[tuple[Look, Holding]]:
        """The same holder in every look that found it."""
        return self._histories[key_of(holding)]

    def best_named(self, holding: Holding) -> Holding:
        """Under the plainest name that any look found for it: `self.outputs`, not a way through a library."""
        names = (each for _, each in self.history(holding))
        best = min(names, key=lambda each: (not each.users, each.holder.count("._"), each.holder.count(".")))
        return replace(holding, holder=best.holder, scope=best.scope, users=best.users, variable=best.variable)

    @cached_property
    def _histories(self) -> dict[tuple[str, ...], list[tuple[Look, Holding]]]:
        histories = defaultdict(list)
        for look in self.looks:
            for holding in look.holdings:
                histories[key_of(holding)].append((look, holding))
        return histories

    @cached_property
    def _kinds(self) -> dict[tuple[int, bool], list[Pass]]:
        kinds = defaultdict(list)
        for each in self.passes:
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
        unbroken = [each for index, each in enumerate(self.passes) if each.tick == index]
        steps = {each.step for each in unbroken}
        seen = {kind: {each.step for each in passes} & steps for kind, passes in self._kinds.items()}
        return {kind for kind, own in seen.items() if len(own) >= max(LEAST_STEPS, len(steps) * MOST_STEPS)}


def key_of(holding: Holding) -> tuple[str, ...]:
    """Addresses are reused, so a collection must also keep its last name to count as the same."""
    if holding.identity:
        return holding.role, str(holding.identity), holding.name
    return holding.role, holding.scope, holding.holder
