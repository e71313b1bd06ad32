"""Makes snapshots and profiles for tests, and explains them without starting a process."""

import functools
import io
import json
from pathlib import Path

import jsonschema
import msgspec
from bench import MIB, SCHEMA, Result

from whyoom.base.errors import WhyoomError
from whyoom.importers import profile, snapshot
from whyoom.importers.source import unpacked
from whyoom.ledger.run import Run
from whyoom.report.build.run import build
from whyoom.report.terminal.run import show


@functools.cache
def _validator():
    return jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))


def explained(data):
    source = unpacked("file", io.BytesIO(data))
    importer = next((each for each in (snapshot, profile) if each.recognises(source.head)), None)
    if importer is None:
        raise WhyoomError("file is not recognised")
    report, screen = build(Run(importer.read(source.stream, Path("file"))), "file"), io.StringIO()
    show(report, screen, more=False)
    fields = json.loads(msgspec.json.encode(report))
    _validator().validate(fields)
    assert all(sum(pool["ledger"].values()) == pool["peak_bytes"] for pool in fields["pools"])
    return Result(0, screen.getvalue(), "", fields)


def stack(line=1, name="train", file="/job/train.py"):
    return [{"name": name, "filename": file, "line": line}]


class Allocator:
    """PyTorch's policy, run forwards and with its own books: best fit, splitting and merging."""

    def __init__(self, device=0):
        self.device, self.segments, self._next = device, [], 0x7F00_0000_0000
        self.allocated = self.reserved = 0
        self.begin()

    def begin(self):
        self.trace, self.peaks = [], [self.allocated, self.reserved]

    def _log(self, action, address, size, frames=()):
        self.trace.append({"action": action, "addr": address, "size": size, "stream": 0, "frames": list(frames)})
        self.peaks = [max(self.peaks[0], self.allocated), max(self.peaks[1], self.reserved)]

    def take(self, request, frames=()):
        size = -(-request // 512) * 512
        pool = "small" if size <= MIB else "large"
        fitting = [
            (block, segment)
            for segment in self.segments
            for block in segment["blocks"]
            if segment["segment_type"] == pool and block["state"] == "inactive" and block["size"] >= size
        ]
        block, segment = min(fitting, key=lambda each: each[0]["size"]) if fitting else self._grow(size, pool)
        if (rest := block["size"] - size) > (0 if pool == "small" else MIB):
            after = {"address": block["address"] + size, "size": rest, "state": "inactive"}
            segment["blocks"].insert(segment["blocks"].index(block) + 1, after)
            block["size"] = size
        block.update(state="active_allocated", requested_size=request, frames=list(frames))
        self.allocated += block["size"]
        self._log("alloc", block["address"], request, frames)
        return block

    def _grow(self, size, pool):
        total = 2 * MIB if pool == "small" else 20 * MIB if size < 10 * MIB else -(-size // (2 * MIB)) * 2 * MIB
        block = {"address": self._next, "size": total, "state": "inactive"}
        segment = {"device": self.device, "address": self._next, "total_size": total, "segment_type": pool}
        self.segments.append(segment | {"segment_pool_id": (0, 0), "blocks": [block]})
        self._next, self.reserved = self._next + total, self.reserved + total
        self._log("segment_alloc", block["address"], total)
        return block, self.segments[-1]

    def free(self, block, complete=True):
        """It is not complete while another stream uses the block."""
        block["state"] = "active_pending_free"
        self.allocated -= block["size"]
        self._log("free_requested", block["address"], block["requested_size"])
        if complete:
            self.complete(block)

    def complete(self, block):
        block["state"] = "inactive"
        self._log("free_completed", block["address"], block["requested_size"])
        for segment in self.segments:
            merged = []
            for each in segment["blocks"]:
                if merged and merged[-1]["state"] == each["state"] == "inactive":
                    merged[-1]["size"] += each["size"]
                else:
                    merged.append(each)
            segment["blocks"] = merged

    def empty_cache(self):
        for segment in list(self.segments):
            if [block["state"] for block in segment["blocks"]] == ["inactive"]:
                self.segments.remove(segment)
                self.reserved -= segment["total_size"]
                self._log("segment_free", segment["address"], segment["total_size"])

    def refuse(self, request, free, frames=()):
        self.trace.append({"action": "oom", "size": request, "device_free": free, "frames": list(frames)})

    def snapshot(self):
        return {"segments": self.segments, "device_traces": [[] for _ in range(self.device)] + [self.trace]}


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _message(*fields):
    return b"".join(
        _varint(field << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(field << 3 | 2) + _varint(len(value)) + value
        for field, value in fields
    )


def pprof(samples, types=(("allocations", "count"), ("space", "bytes"))):
    """Each sample has a size, a device or None for a program, and one frame: a file, a function and a line."""
    strings = {"": 0}

    def text(value):
        return strings.setdefault(value, len(strings))

    fields = [(1, _message((1, text(kind)), (2, text(unit)))) for kind, unit in types]
    for number, (size, device, (file, function, line)) in enumerate(samples, 1):
        labels = {"kind": "buffer", "device": device} if device else {"kind": "executable"}
        labelled = [(3, _message((1, text(key)), (2, text(value)))) for key, value in labels.items()]
        fields += [
            (2, _message((1, _varint(number)), (2, _varint(1) + _varint(size)), *labelled)),
            (4, _message((1, number), (4, _message((1, number), (2, line))))),
            (5, _message((1, number), (2, text(function)), (4, text(file)))),
        ]
    return _message(*fields, *((6, each.encode()) for each in strings))
