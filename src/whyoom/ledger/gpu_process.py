"""A process as one GPU sees it: the same sites and passes, with that device's blocks, holdings and counts."""

from bisect import bisect_right
from collections import Counter
from functools import cached_property
from math import inf

from msgspec.structs import replace

from whyoom.ledger.claims import Claims
from whyoom.ledger.moment import Part
from whyoom.ledger.passes import counts_on
from whyoom.ledger.process import Process
from whyoom.libraries.known import BY_PACKAGE, JAX, owner_of_binary
from whyoom.record.events import (
    Allocator,
    Course,
    Device,
    DeviceCounts,
    DeviceLayout,
    Granted,
    Layout,
    Model,
    Optimizer,
    Program,
    Reserved,
    Shortage,
    Taken,
)
from whyoom.record.reader import Events
from whyoom.record.shows import Shows
from whyoom.record.terms import FORWARD

SHORTAGE_SECONDS = 5.0  # the probe may have to wait for the GIL before it can write one


class GpuProcess(Process):
    def __init__(self, events: Events, libraries: tuple[str, ...], shows: Shows, device: Device, last_seen: float):
        super().__init__(events, [], libraries, shows, device.index)
        self.device, self.models, self.optimizers = device, events.all(Model), events.all(Optimizer)
        self.states = [each for each in events.all(DeviceLayout) if each.device == device.index]
        self.reserves = [each for each in events.all(Reserved) if each.device == device.index]
        if not all(each.direct for each in self.states):  # what came before the allocator was some library's
            self.states = [each for each in self.states if not each.direct]
            self.reserves = [each for each in self.reserves if not each.direct]
        self.course = [each for each in events.all(Course) if each.device == device.index]
        self.is_direct = all(each.direct for each in self.states)
        figures = [each for each in events.all(Allocator) if each.device == device.index]
        figures.sort(key=lambda each: (each.peak, each.in_use, each.time))
        self.allocators = {BY_PACKAGE[each.name].name: each for each in figures if each.name in BY_PACKAGE}
        self.allocator = figures[-1] if figures and self.is_direct else None
        self.programs = [each for each in events.all(Program) if device.index in each.devices]
        self._taken = [each for each in events.all(Taken) if each.device == device.index]
        self._grants = [each for each in events.all(Granted) if each.device == device.index]
        self.refused = [each for each in self.states if each.refused]
        if self.runtime:  # to be refused, collect and ask again is how CUDA.jl always works
            self.refused = [each for each in self.refused if not self.went_on_after(each)]
        self._shortages = [each for each in events.all(Shortage) if each.device == device.index]
        times = [each.time for each in self.states] + [each.time for each in self.reserves]
        self.first_seen, self.last_seen = min(times, default=last_seen), max([last_seen, *times])

    @property
    def counts(self) -> list[DeviceCounts]:
        return [counts_on(self.device.index, each) for each in self.passes]

    @property
    def is_of_xla(self) -> bool:
        """Whether the allocator that the ledger looks into is JAX's. A virtual card's reports its blocks."""
        if self.is_direct:
            return self.allocator is not None and self.allocator.name == JAX.package
        return JAX.name in self.allocators and not any(owner_of_binary(each.file) is JAX for each in self._taken)

    @property
    def pool_limit(self) -> int | None:
        """The share of the card beyond which JAX refuses."""
        return self.allocators[JAX.name].limit or None if self.is_of_xla else None

    def program_at(self, state: DeviceLayout) -> Program | None:
        """The one that was running. Where no block tells, it is taken to be the latest of those that need most."""
        blocks = [*state.blocks, *filter(None, [state.refused])]
        running = {block.module for block in blocks if block.shape is None}
        if found := [each for each in self.programs if each.id in running and each.time <= state.time]:
            return found[-1]
        if self.is_direct:
            return max(reversed(self.programs), key=lambda each: each.total, default=None)
        newest = max(blocks, key=lambda block: block.serial, default=None)
        line = self.sites.place(newest.site) if newest else None
        return next(
            (
                each
                for each in reversed(self.programs)
                if each.time <= state.time and self.sites.place(each.site) == line
            ),
            None,
        )

    @cached_property
    def highest(self) -> DeviceLayout | None:
        return max(self.states, key=lambda state: state.allocated, default=None)

    @cached_property
    def most_reserved(self) -> int:
        return max([0, *(each.size for each in self.reserves), *(each.reserved for each in self.states)])

    @cached_property
    def optional(self) -> int:
        """How much higher convolutions' workspaces took its peak, at whatever moment that was."""
        most = max((each.with_workspaces for each in self.reserves), default=0)
        return max(0, most - self.highest.allocated) if self.highest else 0

    @property
    def largest_request(self) -> int:
        return max((block.size for block in self.highest.blocks), default=0) if self.highest else 0

    def reserved_by(self, time: float) -> int | None:
        """The most that it had reserved until then, where the recording still tells."""
        index = bisect_right(self.reserves, time, key=lambda each: each.time)
        return self.reserves[index - 1].size if index else None

    def other_frameworks(self, time: float = inf) -> dict[str, int]:
        """The most that each had taken from the driver until then, beside the allocator that the ledger looks into."""
        if self.is_direct and self.allocator is None:
            return {}
        own = BY_PACKAGE.get(self.allocator.name) if self.allocator else None
        sizes: Counter[str] = Counter()
        for file, size in {each.file: each.size for each in self._taken if each.time <= time}.items():
            if (library := owner_of_binary(file)) and library is not own:
                sizes[library.name] += size
        return sizes

    def outside_the_allocator(self, time: float = inf) -> int:
        """What those frameworks add to its reserve. Where the blocks are the driver's own, they are within it."""
        return 0 if self.is_direct else sum(self.other_frameworks(time).values())

    def shortage_at(self, state: DeviceLayout) -> Shortage | None:
        return next((each for each in self._shortages if 0 <= each.time - state.time < SHORTAGE_SECONDS), None)

    def went_on_after(self, state: DeviceLayout) -> bool:
        if self._grants and self._grants[-1].time > state.time:
            return True
        last = self.exit or (self.passes[-1] if self.passes else None)
        return last is not None and (last.tick > state.tick or last.step > state.step)

    def part(self, state: DeviceLayout, reserved: int, optional: int = 0) -> Part:
        """Its owners sum to `reserved`, short of the small blocks that no look found."""
        if self.allocator:  # the blocks are that framework's pool, and only its own figures see into them
            state = replace(state, time=self.allocator.time, allocated=min(reserved, self.allocator.peak), blocks=[])
        small = state.allocated - sum(block.size for block in state.blocks)
        layout = Layout(state.time, self.pid, 0, 0, 0, [], state.blocks, small=small)
        layout.tick, layout.step, layout.stage = state.tick, state.step, state.stage
        program = self.program_at(state) if self.is_of_xla else None
        # A step's new outputs count with its temporaries, so that the state counts once.
        is_in_a_step = state.stage == FORWARD and self.passes.phase(state.tick) == "train"
        own = [block for block in state.blocks if block.module or (is_in_a_step and block.tick == state.tick)]
        of_programs = {block.serial: "temporaries" for block in own} if program else {}
        claims = Claims(self, layout, state.owners or of_programs)
        claims.take_loose(max(0, small), 0)
        owners = claims.owners + Counter(cached=reserved - state.allocated - optional, workspace=optional)
        if self.allocator:
            others = min(owners["cached"], sum(self.other_frameworks().values()))
            owners.update(other_frameworks=others, cached=-others)
            owners["temporaries"] += reserved - owners.total()
        if program and (self.allocator or any(block.module for block in state.blocks)):
            saved = sum(each.size * each.count for each in program.largest if each.role == "saved")
            saved = max(0, min(saved, program.temporaries, owners["temporaries"]))
            owners.update(activations=saved, temporaries=-saved)
        return Part(self, layout, owners, claims.held, claims.unclaimed, claims.owner_of, program=program)
