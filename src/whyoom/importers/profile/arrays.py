"""The arrays that were alive when a profile was saved, as events."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import BinaryIO

from whyoom.base.units import MIB, format_size
from whyoom.importers.profile import wire
from whyoom.importers.profile.wire import DAMAGED, Message
from whyoom.importers.stacks import MOST_DEVICES, MOST_FRAMES, Frame, Sites, Unreadable, frame_of, recording_of
from whyoom.record.events import Block, Device, DeviceLayout, Event
from whyoom.record.reader import Recording
from whyoom.record.terms import LOAD, MALLOC

MOST_BYTES = 16 * MIB  # unpacked; a large job's is under 1 MiB, since equal arrays share a sample
MOST_SIZE = 1 << 50

# Field numbers in pprof's profile.proto, which also gives those of the messages inside them.
_SAMPLE_TYPE, _SAMPLE, _LOCATION, _FUNCTION, _STRING = 1, 2, 4, 5, 6


def read(stream: BinaryIO, path: Path) -> Recording:
    try:
        data = stream.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise Unreadable(f"is a profile of over {format_size(MOST_BYTES)}, which is the limit")
        return _Profile(data).recording(path)
    except Unreadable as error:
        raise error.naming(path) from None


class _Profile:
    def __init__(self, data: bytes) -> None:
        self._fields = wire.decode(data)
        self._strings = [each.decode(errors="replace") for each in wire.parts(self._fields, _STRING)]
        functions = {wire.number(each, 1): each for each in wire.messages(self._fields, _FUNCTION)}
        self._frames: dict[int, Frame] = {}
        for location in wire.messages(self._fields, _LOCATION):
            line = next(wire.messages(location, 4), {})
            function = functions.get(wire.number(line, 1), {})
            frame = frame_of(self._text(function, 4), self._text(function, 2), wire.number(line, 2))
            self._frames[wire.number(location, 1)] = frame

    def _text(self, message: Message, field: int) -> str:
        if (index := wire.number(message, field)) >= len(self._strings):
            raise Unreadable(DAMAGED)
        return self._strings[index]

    def recording(self, path: Path) -> Recording:
        kinds = [(self._text(each, 1), self._text(each, 2)) for each in wire.messages(self._fields, _SAMPLE_TYPE)]
        if kinds != [("allocations", "count"), ("space", "bytes")]:
            raise Unreadable("is a pprof profile, but not of JAX's device memory")
        devices: dict[tuple[str, int], list[tuple[int, list[Frame]]]] = defaultdict(list)
        programs, device_of = 0, cache(_device)
        for sample in wire.messages(self._fields, _SAMPLE):
            labels = {self._text(each, 1): each for each in wire.messages(sample, 3)}
            values, locations = wire.numbers(sample, 2), wire.numbers(sample, 1)[:MOST_FRAMES]
            if len(values) != len(kinds) or not all(each in self._frames for each in locations):
                raise Unreadable(DAMAGED)
            size = values[1] if values[1] < MOST_SIZE else 0  # a back end may give -1 for what it does not know
            if (label := labels.get("device")) is None:
                programs += size
            else:
                device = device_of(self._text(label, 2), wire.number(label, 3))
                devices[device].append((size, [self._frames[each] for each in locations]))
        if not devices:
            raise Unreadable("is a JAX profile with no arrays in it; save one while they are alive")
        if len(devices) > MOST_DEVICES:
            raise Unreadable(f"has over {MOST_DEVICES} devices, which is the limit")
        notices = [f"Compiled programs take {format_size(programs)} more, on no named device."] if programs else []
        return recording_of(path, "profile", [_events(*key, arrays) for key, arrays in devices.items()], notices)


def _device(label: str, number: int) -> tuple[str, int]:
    """From `cuda:0`, `gpu:0`, `TFRT_CPU_0` or `TPU_0(process=0,(0,0,0,0))`. Early versions gave only a number."""
    kind, digits = re.search("cpu|tpu|rocm|metal", label.lower()), re.search("[0-9]{1,6}", label)
    return kind[0] if kind else "cuda", int(digits[0]) if digits else number % 1_000_000


def _events(kind: str, index: int, arrays: list[tuple[int, list[Frame]]]) -> list[Event]:
    sites, owner = Sites(), cache(_owner)
    blocks = [
        Block(0, size, serial, MALLOC, sites.of(frames), 0, 0, LOAD, size)
        for serial, (size, frames) in enumerate(arrays)
    ]
    owners = {serial: next(filter(None, map(owner, frames)), "held") for serial, (_, frames) in enumerate(arrays)}
    total = sum(block.size for block in blocks)
    return [
        Device(index, f"{kind}:{index:06}", "", 0, kind),
        DeviceLayout(0.0, index, total, total, 0, 0, LOAD, blocks, owners=owners),
        *sites.events(),
    ]


def _owner(frame: Frame) -> str | None:
    """What comes out of a jitted step has only that call for a stack, and so stays `held`."""
    function = frame.function.rpartition(".")[2]
    if "/optax/" in frame.file:
        return "parameters" if function == "apply_updates" else "optimizer"
    if "/jax/_src/nn/initializers" in frame.file or ("/flax/" in frame.file and function in ("param", "init")):
        return "parameters"
    return "gradients" if "/jax/" in frame.file and function in ("grad_f", "value_and_grad_f") else None
