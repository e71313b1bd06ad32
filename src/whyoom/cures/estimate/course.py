"""A job's course as the levers see it: all of its stretches in a row, and its modules with their calls."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from whyoom.base.errors import WhyoomError
from whyoom.cures.estimate.speed import DataSheet
from whyoom.cures.estimate.stretch import Block, Stretch
from whyoom.record import module_paths, trace

LEAST_DEVICE_SHARE = 0.5  # of the fullest one's peak; a device with less is not what runs out


@dataclass(eq=False)
class Call:
    traced: trace.Call
    stretch: Stretch
    depth: int
    covers: int  # a bit for itself, and one for each call within it
    has_hooks_inside: bool = False
    has_calls_inside: bool = False

    @property
    def forward(self) -> range:
        return range(self.stretch.start + self.traced.begin, self.stretch.start + self.traced.end)

    @cached_property
    def backward(self) -> range:
        return self.stretch.backward_of(self.traced.first_node, self.traced.end_node)

    @cached_property
    def inputs(self) -> list[Block]:
        return self.stretch.blocks_at(self.traced.inputs, self.forward.start)

    @cached_property
    def outputs(self) -> list[Block]:
        return self.stretch.blocks_at(self.traced.outputs, self.forward.stop)

    @cached_property
    def saved(self) -> list[Block]:
        """What it made, and kept only for its own backward pass."""
        made = self.stretch.born_in(self.forward)
        return [block for block in made if block.died in self.backward and block not in self.outputs]


@dataclass(eq=False)
class Module:
    """All that a plan would find under one name."""

    model: str
    path: str
    numbers: list[int] = field(default_factory=list)  # in the trace
    calls: list[Call] = field(default_factory=list)

    @property
    def in_a_plan(self) -> tuple[str, ...]:
        return (module_paths.indexed(self.path),) if self.path else ()

    @cached_property
    def covers(self) -> int:
        return covered_by(self.calls)

    @cached_property
    def depths(self) -> range:
        """The levels of the tree of calls at which it is one of the parts."""
        depth = min(call.depth for call in self.calls)
        return range(depth, depth + 1 if any(call.has_calls_inside for call in self.calls) else 1 << 30)


class Course:
    def __init__(self, traced: trace.Trace, sheet: DataSheet) -> None:
        self.trace, self.job, self.sheet = traced, traced.job, sheet
        self.repeats = 1  # how often a step runs each call, once its batch is in pieces
        self.stretches: list[Stretch] = []
        self._bits: dict[object, int] = {}
        self._modules: dict[tuple[str, str], Module] = {}
        for number, each in enumerate(self.job.modules):
            self._modules.setdefault((each.model, each.path), Module(each.model, each.path)).numbers.append(number)
        for window, count in traced.windows:
            for place, device in enumerate(_fullest_devices(window)):
                start = self.stretches[-1].end if self.stretches else 0
                is_timed = place == 0 and bool(window.calls or window.updates)
                self.stretches.append(Stretch(window, device, start, count if is_timed else 0, sheet))
                self._add_calls(self.stretches[-1])

    @property
    def live(self) -> list[int]:
        return [size for stretch in self.stretches for size in stretch.live]

    @cached_property
    def seconds(self) -> float:
        return sum(stretch.seconds(range(stretch.start, stretch.end)) for stretch in self.stretches)

    @property
    def seconds_per_window(self) -> float:
        return self.seconds / max(1, sum(stretch.count for stretch in self.stretches))

    @cached_property
    def modules(self) -> list[Module]:
        """Those that were called, and that a plan can name."""
        return [module for module in self._modules.values() if module.calls and _can_be_named(module.path)]

    def within(self, module: Module) -> Iterator[Module]:
        """With the module itself."""
        yield module
        for child in self._children[module.model, module.path]:
            yield from self.within(child)

    def bit(self, thing: object) -> int:
        """By which two moves show that they are about the same thing."""
        return 1 << self._bits.setdefault(thing, len(self._bits))

    @cached_property
    def _children(self) -> dict[tuple[str, str], list[Module]]:
        children = defaultdict(list)
        for (model, path), module in self._modules.items():
            if path:
                children[model, path.rpartition(".")[0]].append(module)
        return children

    def _add_calls(self, stretch: Stretch) -> None:
        calls: list[Call] = []
        for traced in stretch.window.calls:
            depth = calls[traced.parent].depth + 1 if traced.parent >= 0 else 0
            calls.append(Call(traced, stretch, depth, self.bit((stretch, len(calls)))))
            module = self.job.modules[traced.module]
            self._modules[module.model, module.path].calls.append(calls[-1])
        for call in reversed(calls):
            if call.traced.parent >= 0:
                parent = calls[call.traced.parent]
                parent.covers |= call.covers
                parent.has_hooks_inside |= call.has_hooks_inside or call.traced.has_hooks
                parent.has_calls_inside = True


def covered_by(calls: list[Call]) -> int:
    covered = 0
    for call in calls:
        covered |= call.covers
    return covered


def peak_of(traced: trace.Trace) -> int:
    return max((max(window.changes[3::4], default=0) for window, _ in traced.windows), default=0)


def _fullest_devices(window: trace.Window) -> list[int]:
    peaks: dict[int, int] = defaultdict(int)
    for device, live in zip(window.changes[0::4], window.changes[3::4], strict=True):
        peaks[device] = max(peaks[device], live)
    return [device for device, peak in peaks.items() if peak >= max(peaks.values()) * LEAST_DEVICE_SHARE]


def _can_be_named(path: str) -> bool:
    try:
        return not path or module_paths.parse(module_paths.indexed(path)).paths == [path]
    except WhyoomError:
        return False
