"""One device of a snapshot, as the events that a recording of it would have."""

from dataclasses import replace
from typing import NamedTuple

from whyoom.base.units import MIB, format_size
from whyoom.importers.snapshot.contents import Contents, Trace, number
from whyoom.importers.snapshot.course import course, segments
from whyoom.importers.snapshot.origins import Kind, Origins
from whyoom.importers.snapshot.owners import Owners
from whyoom.importers.snapshot.replay import Replay
from whyoom.importers.snapshot.timeline import Timeline
from whyoom.record.events import Block, Device, DeviceCounts, DeviceLayout, Event, Exit, Pass, Reserved, Shortage
from whyoom.record.terms import BACKWARD, MALLOC, OPTIMIZER

MOST_PASSES = 2000  # that are kept, evenly spread
# A handler may make a few small tensors before it saves the snapshot. More than that is the job going on.
MOST_BIRTHS_AFTER, MOST_SHARE_AFTER = 16, 0.5
MOST_UNPAIRED = 0.01  # of the events
LARGEST_PADDING = 20 * MIB  # by which a new segment may exceed its request
_STAGES = {Kind.BACKWARD: BACKWARD, Kind.OPTIMIZER: OPTIMIZER, Kind.STATE: OPTIMIZER}


class Imported(NamedTuple):
    events: list[Event]
    notices: list[str]


def events_of(contents: Contents, drawn: bool = False) -> Imported:
    if contents.trace.present == {"snapshot"}:
        contents = replace(contents, trace=Trace())
    replay, name, notices = Replay(contents), f"cuda:{contents.index}", []
    if _contradicts(contents.trace, replay):
        notices.append(f"The trace of {name} leaves events out, so only its state at the end is shown.")
        contents = replace(contents, trace=Trace())
        replay = Replay(contents)
    elif not replay.end:
        notices.append(
            "There is no trace, so this is the state when the snapshot was taken, and the peak may have been higher. "
            "For a trace, call torch.cuda.memory._record_memory_history() at the start."
        )
    elif replay.allocated[0]:
        notices.append(
            f"The trace of {name} begins with {format_size(replay.allocated[0])} already allocated, so an earlier "
            "peak is unseen, and steps count from there."
        )
    device = _Device(contents, replay)
    events = device.events(drawn)
    if not any(origin.frames for origin in device.origins.all):
        notices.append("The snapshot has no Python stacks, so owners and lines are unknown.")
    return Imported(events, notices)


def _contradicts(trace: Trace, replay: Replay) -> bool:
    """As it does when `skip_actions` has dropped allocations, frees or segments."""
    if max(replay.allocated) > max(size for _, size in replay.reserved) or min(size for _, size in replay.reserved) < 0:
        return True
    return replay.unpaired > len(trace.actions) * MOST_UNPAIRED


class _Device:
    def __init__(self, contents: Contents, replay: Replay) -> None:
        self._contents, self._replay, self._index = contents, replay, contents.index
        self.origins = Origins()
        self._refusal = next(reversed(replay.refusals), None)
        self._failure = self._refusal if self._refusal and not self._went_on(self._refusal) else None
        lives = [life for life in replay.lives if self._failure is None or life.born < self._failure]
        self._timeline = Timeline(contents, lives, self.origins)
        self._owners = Owners(replay, self._timeline, self.origins, self._failure)

    def _went_on(self, refusal: int) -> bool:
        """cuDNN asks for workspaces that it can do without, and a job may catch the error."""
        sizes = [life.size for life in self._replay.lives if life.born > refusal]
        request = self._contents.trace.sizes[refusal - 1]
        return len(sizes) > MOST_BIRTHS_AFTER or sum(sizes) > max(request * MOST_SHARE_AFTER, MIB)

    def events(self, drawn: bool) -> list[Event]:
        allocated = self._replay.allocated
        peak = len(allocated) - 1 - allocated[::-1].index(max(allocated))  # the first step lacks an optimizer's state
        events = [Device(self._index, f"{self._index:06}", "", 0), self._layout(peak), self._reserved()]
        if self._refusal:
            events += self._refused(self._refusal)
        events += self._passes({self._timeline.tick_at(moment) for moment in (peak, self._refusal or 0)})
        if drawn:
            end = self._failure or self._replay.end
            events += course(self._index, self._replay, self._timeline, self._owners, peak, end)
        return events + self.origins.sites.events()

    def _block(self, serial: int, address: int, size: int, born: int, frames: object) -> Block:
        timeline, site = self._timeline, self.origins.site(self.origins.number(frames))
        tick = timeline.tick_at(born)
        return Block(
            address, size, serial, MALLOC, site, tick, timeline.rounds[tick].step, timeline.stage_at(born), size
        )

    def _layout(self, moment: int) -> DeviceLayout:
        replay, timeline = self._replay, self._timeline
        lives, tick = replay.alive_at(moment), timeline.tick_at(moment)
        return DeviceLayout(
            float(moment),
            self._index,
            replay.allocated[moment],
            max(replay.reserved_at(moment), replay.allocated[moment]),
            tick,
            timeline.rounds[tick].step,
            timeline.stage_at(moment),
            [self._block(serial, each.address, each.size, each.born, each.frames) for serial, each in enumerate(lives)],
            owners=dict(enumerate(self._owners.at(moment, lives))),
            segments=segments(replay.segments_at(moment), lives),
        )

    def _reserved(self) -> Reserved:
        moment, size = max(self._replay.reserved, key=lambda each: each[1])
        gaps = self._replay.gaps_at(moment) if moment or not self._replay.end else None
        return Reserved(float(moment), self._index, size, stranded=gaps.stranded if gaps else 0)

    def _refused(self, moment: int) -> list[Event]:
        entry, layout = self._contents.trace.entries[moment - 1], self._layout(moment)
        layout.refused = self._block(len(layout.blocks), 0, number(entry, "size"), moment, entry.get("frames"))
        layout.refusals = len(self._replay.refusals)
        kind = self._timeline.kind(self.origins.number(entry.get("frames")))
        layout.stage = layout.refused.stage = _STAGES.get(kind, layout.stage)
        free, gaps = number(entry, "device_free"), self._replay.gaps_at(moment)
        is_capped = free > layout.refused.size + LARGEST_PADDING
        shortage = Shortage(
            layout.time, self._index, free, layout.reserved if is_capped else layout.reserved + free, capped=is_capped
        )
        shortage.largest_free, shortage.expandable = gaps.largest if gaps else None, self._replay.expandable
        ending = Exit(layout.time, layout.tick, layout.step, layout.stage, error="OutOfMemoryError", trouble="gpu")
        return [layout, shortage, ending] if moment == self._failure else [layout, shortage]

    def _passes(self, needed: set[int]) -> list[Pass]:
        rounds, allocated, passes = self._timeline.rounds, self._replay.allocated, []
        stride, last = len(rounds) // MOST_PASSES + 1, len(rounds) - 1
        before, calls = [DeviceCounts(0, 0, 0)] * self._index, self._timeline.training_calls()
        for tick in sorted({*range(0, last, stride), last, *needed}):
            each, end = rounds[tick], rounds[tick + 1].start if tick < last else (self._failure or len(allocated)) + 1
            call = self.origins.all[each.origin].call
            top = max(allocated[each.start : end], default=0)
            update = max(allocated[each.update : end], default=0) if each.update else 0
            counts = DeviceCounts(allocated[max(0, each.start - 1)], top, update)
            site = self.origins.sites.of(call) if call else self.origins.site(each.origin)
            trains = bool(tick and (call in calls or each.backward))
            passes.append(
                Pass(float(each.start), tick, each.step, site, graph=trains, backward=trains, devices=[*before, counts])
            )
        return passes
