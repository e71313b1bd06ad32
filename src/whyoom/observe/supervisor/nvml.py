"""Samples the GPUs through NVML: what `nvidia-smi` would show, and which of it is the job's."""

import contextlib
import ctypes
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pynvml

from whyoom.observe.supervisor.pace import Pace
from whyoom.record.events import CardSample, CardUsage
from whyoom.record.writer import Writer

LEAST_INTERVAL = 0.1
MOST_PROCESSES = 1024  # on one card; their contexts alone would fill it
_TOO_OLD = getattr(pynvml, "NVMLLibraryMismatchError", pynvml.NVMLError_FunctionNotFound)  # which is no NVMLError


class Gpus:
    """Without a driver there are no cards, and sampling does nothing."""

    def __init__(self, writer: Writer, library: Path | None, pids: Iterable[int] = ()) -> None:
        """`library` stands in for the driver's. `pids` are those of a job that is already running."""
        self._writer = writer
        self._pids = set(pids)
        self._pace, self._sampled_at = Pace(0.2, 0.002), 0.0
        self._last: list[CardUsage] = []
        self._highest: dict[str, int] = {}
        self._cards: list[tuple[Any, str, str]] = []
        self._before_launch: dict[str, CardUsage] = {}
        # The job starts whatever happens.
        with contextlib.suppress(Exception), _keeping_descriptors_from_the_job():
            _load(library)
            self._cards = list(_identified(_handles()))
            self._before_launch = {usage.uuid: usage for usage in self._read()}
        if not self._before_launch:
            self._cards = []
        else:
            writer.write(CardSample(time.monotonic(), list(self._before_launch.values())), "head")

    def observe(self, pids: Iterable[int], now: bool = False) -> None:
        self._pids.update(pids)  # one that is exiting has left the tree, and still holds its memory
        due = self._pace.is_due() and time.monotonic() > self._sampled_at + LEAST_INTERVAL
        if not self._cards or not (due or now):
            return
        with self._pace.spending():
            self._sampled_at, cards = time.monotonic(), self._read()
        in_use = [
            usage for usage in cards if usage != self._before_launch.get(usage.uuid) or usage.uuid in self._highest
        ]
        higher = {usage.uuid: usage.used for usage in in_use if usage.used > self._highest.get(usage.uuid, -1)}
        self._highest.update(higher)
        if in_use != self._last:
            self._writer.write(CardSample(time.monotonic(), in_use), "peak" if higher else "tail")
        self._last = in_use

    @property
    def in_use(self) -> list[CardUsage]:
        return self._last

    def _read(self) -> list[CardUsage]:
        return _usage(self._cards, self._pids)


def cards_now() -> list[CardUsage]:
    """The machine's real ones."""
    try:
        with _keeping_descriptors_from_the_job():
            _load(None)
            return _usage(list(_identified(_handles())), set())
    except (OSError, pynvml.NVMLError):
        return []


def _load(library: Path | None) -> None:
    """One process may try a job on virtual cards and on real ones in turn."""
    pynvml.nvmlLib = ctypes.CDLL(str(library)) if library else None
    pynvml._nvmlGetFunctionPointer_cache.clear()
    pynvml.nvmlInit()


def _usage(cards: list[tuple[Any, str, str]], pids: set[int]) -> list[CardUsage]:
    found = []
    for handle, uuid, name in cards:
        with contextlib.suppress(pynvml.NVMLError):  # as from a card that has fallen off the bus
            # The job allocates between these calls, and the difference must not pass for another's memory.
            (total, before), processes, (_, after) = _memory(handle), _processes(handle), _memory(handle)
            own = {pid: used for pid, used in processes.items() if pid in pids}
            others = {pid: used for pid, used in processes.items() if pid not in own}
            found.append(CardUsage(uuid, name, total, min(before, after), own, others))
    return found


def _handles() -> Iterator[Any]:
    """Every card, or its instances if MIG divides it. A cgroup may forbid some."""
    for index in range(pynvml.nvmlDeviceGetCount()):
        try:
            card = pynvml.nvmlDeviceGetHandleByIndex(index)
        except pynvml.NVMLError:
            continue
        if not _is_divided(card):
            yield card
            continue
        for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
            with contextlib.suppress(pynvml.NVMLError):  # an empty slot
                yield pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot)


def _is_divided(card: Any) -> bool:
    try:
        return bool(pynvml.nvmlDeviceGetMigMode(card)[0] == pynvml.NVML_DEVICE_MIG_ENABLE)
    except pynvml.NVMLError:
        return False


def _identified(handles: Iterable[Any]) -> Iterator[tuple[Any, str, str]]:
    for handle in handles:
        with contextlib.suppress(pynvml.NVMLError):
            uuid = re.sub(r"^(GPU|MIG)-|-", "", pynvml.nvmlDeviceGetUUID(handle)).lower()
            name = "GPU"
            with contextlib.suppress(UnicodeDecodeError):  # as under some WSL drivers
                name = pynvml.nvmlDeviceGetName(handle)
            yield handle, uuid, name


def _memory(handle: Any) -> tuple[int, int]:
    """Total and used. Only drivers since 510 tell apart what they keep for themselves."""
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle, version=pynvml.nvmlMemory_v2)
        return memory.total - memory.reserved, memory.used
    except pynvml.NVMLError:
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
        return memory.total, memory.used


def _processes(handle: Any) -> dict[int, int | None]:
    found = {}
    for kind in ("Graphics", "MPSCompute", "Compute"):
        with contextlib.suppress(pynvml.NVMLError):
            found.update(_listed(f"nvmlDeviceGet{kind}RunningProcesses", handle))
    return found


def _listed(function: str, handle: Any) -> dict[int, int | None]:
    """Drivers before 510 lack the third version. The first of 535 lengthened its entries, which then read as pid 0."""
    with contextlib.suppress(pynvml.NVMLError_FunctionNotFound, _TOO_OLD):
        found = {process.pid: process.usedGpuMemory for process in getattr(pynvml, function)(handle)}
        if 0 not in found:
            return found
    count, entries = ctypes.c_uint(MOST_PROCESSES), (pynvml.c_nvmlProcessInfo_v2_t * MOST_PROCESSES)()
    if error := pynvml._nvmlGetFunctionPointer(f"{function}_v2")(handle, ctypes.byref(count), entries):
        raise pynvml.NVMLError(error)
    unknown = pynvml.NVML_VALUE_NOT_AVAILABLE_ulonglong.value
    return {each.pid: None if each.usedGpuMemory == unknown else each.usedGpuMemory for each in entries[: count.value]}


@contextlib.contextmanager
def _keeping_descriptors_from_the_job() -> Iterator[None]:
    before = _descriptors()
    try:
        yield
    finally:
        for descriptor in _descriptors() - before:
            os.set_inheritable(descriptor, False)


def _descriptors() -> set[int]:
    return {int(name) for name in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{name}")}
