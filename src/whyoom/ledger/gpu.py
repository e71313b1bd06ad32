"""One GPU's ledger, from what the driver sees down to the blocks in each process's allocator."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

from whyoom.ledger.driver import LAG, Driver
from whyoom.ledger.errors import trouble_of
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.moment import Moment, Part
from whyoom.ledger.readings import Reading
from whyoom.record.events import Block, CardSample, Device, DeviceLayout, Exit, Sample, Shortage, Unmodelled
from whyoom.record.reader import Recording
from whyoom.record.shows import Shows

MOST_CAP = 0.99  # of the card
NEARLY_AS_HIGH = 0.75  # of the peak
UNSETTLED_SECONDS = 1.0  # before a refusal, the allocator may hold pages that it never gets to count


@dataclass(frozen=True)
class Refused:
    """A request that a GPU's allocator could not meet."""

    gpu: "Gpu"
    process: GpuProcess
    state: DeviceLayout
    request: Block
    shortage: Shortage | None

    @property
    def cached(self) -> int:
        return self.state.reserved - self.state.allocated

    @property
    def is_capped(self) -> bool:
        """Whether the allocator refused at a limit of its own, while the card had room."""
        shortage, capacity = self.shortage, self.gpu.capacity or 0
        if shortage and shortage.capped:
            return True
        return shortage is not None and shortage.allowed < capacity * MOST_CAP and self.request.size <= shortage.free

    @property
    def is_raised(self) -> bool:
        """Whether the process ended with this error, given that it is its last refusal."""
        return trouble_of(self.process.exit) == (
            "pool" if self.process.is_of_xla and not self.process.is_direct else "gpu"
        )

    @property
    def is_final(self) -> bool:
        return self.is_raised or not self.process.went_on_after(self.state)

    def retries(self, earlier: "Refused") -> bool:
        """A job may ask again after emptying the cache, and cuDNN asks for several workspaces before it gives up."""
        if self.process.runtime:  # the refusals that a collection cured are left out, so these all came at the end
            return True
        return (self.state.tick, self.request.site) == (earlier.state.tick, earlier.request.site) and (
            self.request.size == earlier.request.size or earlier.request.dtype is None
        )

    @property
    def capacity(self) -> int | None:
        """The card's or, where that is unknown, as much of it as the job could have had."""
        return self.gpu.capacity or (self.state.reserved + self.shortage.free if self.shortage else None)

    @cached_property
    def moment(self) -> Moment:
        return self.gpu.at_refusal(self)


class Gpu:
    def __init__(self, index: int, processes: list[GpuProcess], driver: Driver, least_context: int, nccl: int) -> None:
        """A virtual card's `least_context` and `nccl` are known even if no sample fell at the right time."""
        self._nccl = nccl if len(processes) == 1 else 0
        self.index, self.processes, self.driver, self._least_context = index, processes, driver, least_context
        known = processes[0].device if processes and processes[0].device.total else driver.before_launch
        self.product: str | None = known.name if known else None
        self.capacity: int | None = known.total if known else None
        self.served_cache = 0  # the size of vLLM's, which may lie outside PyTorch's allocator

    @property
    def name(self) -> str:
        return f"{self.processes[0].device.kind if self.processes else 'cuda'}:{self.index}"

    @cached_property
    def refusals(self) -> list[list[Refused]]:
        """Those of each process that had any, in order."""
        return [
            [Refused(self, process, at, at.refused, process.shortage_at(at)) for at in process.refused if at.refused]
            for process in self.processes
            if process.refused
        ]

    @cached_property
    def peak(self) -> Moment:
        """Processes that were alive together count with their own peaks, since allocators keep what they take."""
        times = [process.reserves[-1].time for process in self.processes if process.reserves]
        time = max(times or self.driver.times or [0.0], key=self._height)
        processes = self._alive(time)
        parts = [each.part(each.highest, each.most_reserved, each.optional) for each in processes if each.highest]
        contexts = sum(map(self.context, processes))
        return self._moment(time, parts, sum(process.most_reserved for process in processes) + contexts, contexts)

    @cached_property
    def own_climb(self) -> Moment:
        """A block may begin at its highest, with what an earlier run of it has left. This is its own top."""
        if len(self.processes) != 1 or (highest := self.processes[0].highest) is None or highest.tick:
            return self.peak
        (process,) = self.processes
        own = max((each for each in process.states if each.tick), key=lambda each: each.allocated, default=None)
        if own is None or own.allocated < highest.allocated * NEARLY_AS_HIGH:
            return self.peak
        context = self.context(process)
        return self._moment(own.time, [process.part(own, own.reserved)], own.reserved + context, context)

    @property
    def allocated(self) -> int | None:
        return sum(part.live for part in self.peak.parts) + self.optional if self.peak.parts else None

    @property
    def optional(self) -> int:
        """The part of the peak's workspaces that the job could do without."""
        return sum(process.optional for process in self._alive(self.peak.time))

    @property
    def room(self) -> int | None:
        """The most that the job can have of it. JAX refuses beyond its share, though the card has more."""
        limits = [limit + self.context(each) for each in self.processes if (limit := each.pool_limit)]
        return min([self.capacity, *limits]) if self.capacity else None

    @property
    def least(self) -> int:
        return self.peak.total - self.peak.ledger.get("cached", 0) - self.optional

    @property
    def reserved(self) -> int | None:
        return sum(process.most_reserved for process in self._alive(self.peak.time)) if self.peak.parts else None

    def at_refusal(self, refused: Refused) -> Moment:
        time, process = refused.state.time, refused.process
        parts, size = [process.part(refused.state, refused.state.reserved)], refused.state.reserved
        siblings = [each for each in self._alive(time) if each is not process]
        for sibling in siblings:
            state = next((each for each in reversed(sibling.states) if each.time <= time), None)
            if state:
                parts.append(sibling.part(state, state.reserved))
                size += state.reserved
        contexts = sum(map(self.context, (process, *siblings)))
        moment = self._moment(time, parts, size + contexts, contexts)
        if refused.shortage and self.capacity:  # the driver's own figure, from that instant
            late_others = self.driver.others(time + LAG) - moment.ledger.get("other_processes", 0)
            ledger, total = Counter(moment.ledger), self.capacity - refused.shortage.free
            ledger["other_processes"] += max(0, min(late_others, total - moment.total))
            moment.close(ledger, total)
        return moment

    def context(self, process: GpuProcess) -> int:
        return self._contexts[process]

    @cached_property
    def _contexts(self) -> dict[GpuProcess, int]:
        return {process: self._measure_context(process) for process in self.processes}

    def _measure_context(self, process: GpuProcess) -> int:
        """All that the driver charges it beyond its allocator. Libraries load as the job goes on, so it is the most."""
        found = [self._least_context + self._nccl + process.outside_the_allocator()]
        for time, used in self.driver.usage(process.pid):
            sharers = [process] if self.driver.knows_the_job else self._alive(time)
            reserved = [each.reserved_by(time + LAG) for each in sharers]
            unsettled = any(-LAG < state.time - time < UNSETTLED_SECONDS for state in process.refused)
            if process in sharers and None not in reserved and not unsettled:
                found.append((used - sum(filter(None, reserved))) // len(sharers))
        for state in process.refused[-1:]:
            shortage, time = process.shortage_at(state), state.time
            if shortage and self.capacity and self.driver.before_launch and self._alive(time) == [process]:
                others = max(self.driver.others(time), self.driver.others(time + LAG)) + sum(self._unseen(time))
                found.append(self.capacity - shortage.free - state.reserved - others)
        return max(found)

    def _alive(self, time: float) -> list[GpuProcess]:
        return [process for process in self.processes if process.first_seen <= time <= process.last_seen]

    def _unseen(self, time: float) -> list[int]:
        """The job's processes on this card whose allocator was not tracked."""
        tracked = {process.pid for process in self.processes}
        return [used for pid, used in self.driver.own(time + LAG if tracked else time).items() if pid not in tracked]

    def _height(self, time: float) -> int:
        tracked = sum(process.most_reserved + self.context(process) for process in self._alive(time))
        return tracked + sum(self._unseen(time))

    def _moment(self, time: float, parts: list[Part], tracked: int, contexts: int) -> Moment:
        unseen, others = self._unseen(time), self.driver.others(time)
        ledger = sum((part.owners for part in parts), Counter[str]())
        ledger["context"] = contexts + sum(min(used, self._least_context) for used in unseen)
        if beside := sum(
            part.process.outside_the_allocator() for part in parts if isinstance(part.process, GpuProcess)
        ):
            ledger.update(other_frameworks=beside, context=-beside)
        unowned = self.served_cache - ledger["kv_cache"]
        outside = min(unowned, contexts - beside - self._least_context * len(parts))
        if outside > unowned / 2 > 0:  # it was mapped after the allocator's peak, which the largest batch brings again
            added = max(0, min(unowned - outside, (self.capacity or 0) - tracked - others))
            ledger.update(kv_cache=outside + added, context=-outside)
            tracked += added
        ledger["other_processes"] = others
        moment = Moment(self.name, Reading(time, {}, 0, 0), sorted(parts, key=lambda part: -part.live))
        moment.close(ledger, tracked + sum(unseen) + others)
        return moment


def gpus_of(recording: Recording, libraries: tuple[str, ...]) -> list[Gpu]:
    """The cards that the job used, by the numbers that it used for them."""
    samples, card = recording.supervisor.all(CardSample), recording.launch.card
    last_seen = {usage.pid: sample.time for sample in recording.supervisor.all(Sample) for usage in sample.processes}
    processes: dict[str, list[GpuProcess]] = defaultdict(list)
    for events in recording.images:
        for device in events.all(Device):
            process = GpuProcess(events, libraries, recording.launch.shows, device, last_seen.get(events.pid, 0))
            processes[device.uuid or str(device.index)].append(process)
    troubles = {trouble_of(events.last(Exit)) for events in recording.images}
    shut_out = "gpu-driver" in troubles and not processes
    in_nvml = [usage.uuid for usage in samples[0].cards] if samples else []
    if shut_out and in_nvml:  # there was no room even for a context, so it must have been the fullest card
        processes[min(samples[0].cards, key=lambda usage: usage.total - usage.used).uuid] = []
    nccl = dict(zip(in_nvml, (recording.supervisor.last(Unmodelled) or Unmodelled()).nccl_by_card, strict=False))
    gpus, order = [], list(dict.fromkeys((*in_nvml, *sorted(processes))))
    for position, uuid in enumerate(order):
        driver = Driver(uuid, samples)
        if uuid in processes or driver.knows_the_job:
            gpus.append(Gpu(position, processes.get(uuid, []), driver, card.context if card else 0, nccl.get(uuid, 0)))
    # Where every rank calls its own card cuda:0, they keep the machine's numbers.
    numbers = [gpu.processes[0].device.index if gpu.processes else gpu.index for gpu in gpus]
    if len(set(numbers)) == len(gpus) or Shows.DRIVER not in recording.launch.shows:
        for gpu, number in zip(gpus, numbers, strict=True):
            gpu.index = number
    return sorted(gpus, key=lambda gpu: gpu.index)
