"""PyTorch's CUDA allocator: what only Python can ask of it. Its blocks are the tap's business."""

from __future__ import annotations

import os
import sys
import time

from .. import guest
from ..looks.schedule import Budget
from ..watching import watch_attribute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .base import Parts

_SETTINGS = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")
_NODE_IN_WRAPPER, _NODE_WORDS = 16, 8
MOST_NODES_TRIED = 8
MOST_SEGMENTS = 4096  # that a shortage lists, at 40 bytes each


class Cuda:
    _listening: Cuda | None = None
    _has_observer = False  # PyTorch has no way to remove one, so a single one serves every visit

    def __init__(self, probe: Parts) -> None:
        self._probe, self._torch = probe, sys.modules["torch"]
        self._snapshots = Budget(0.5, 0.005)
        self._tries, self._cap_site = MOST_NODES_TRIED, 0
        if not hasattr(self._torch._C, "_cuda_attach_out_of_memory_observer"):
            if "WHYOOM_CARD" in os.environ:
                probe.notice(
                    f"This PyTorch ({self._torch.__version__}) was built without CUDA. A virtual card needs a CUDA "
                    "build, which installs without a GPU: pip install --force-reinstall --upgrade torch, "
                    "without an index of CPU builds."
                )
            return
        watch_attribute(self._torch.cuda, "set_per_process_memory_fraction", None, self._capped)
        if probe.folder is None:
            return
        probe.undo.append(self._detach)
        self._queued: tuple[Any, list[str]] = (lambda: guest.quietly(self._attach), [])
        if self._torch.cuda.is_initialized():
            self._attach()
        else:  # attaching the observer any earlier would start CUDA
            self._torch.cuda._queued_calls.append(self._queued)

    def _detach(self) -> None:
        Cuda._listening, queue = None, self._torch.cuda._queued_calls
        queue[:] = [call for call in queue if call is not self._queued]

    def adopt(self) -> None:
        if Cuda._listening is not self:
            return
        # A snapshot would leave a mark in a history that the user is recording.
        if getattr(self._torch._C, "_cuda_isHistoryEnabled", bool)():
            self._probe.notice("PyTorch is recording its memory history, so older tensors on the GPU may go unseen.")
            return
        segments = self._torch.cuda.memory_snapshot()
        for device in {segment["device"] for segment in segments}:
            own = [segment for segment in segments if segment["device"] == device]
            live, reserved = 0, sum([segment["total_size"] for segment in own])
            for segment in own:
                address = segment["address"]
                for block in segment["blocks"]:
                    if block["state"] == "active_allocated":
                        live += block["size"]
                        guest.adopt_on_device(device, address, block["size"], live, reserved)
                    address += block["size"]

    def pinned(self) -> int:
        """Only once the job has started CUDA. Version 2.9 says `reserved` for what later ones call `allocated`."""
        if not self._torch.cuda.is_initialized() or not hasattr(self._torch._C, "_cuda_hostMemoryStats"):
            return 0
        figures = self._torch._C._cuda_hostMemoryStats()
        return int(figures.get("reserved_bytes", figures.get("allocated_bytes", {})).get("current", 0))

    def _capped(self, fraction: object, nothing: object) -> None:
        self._cap_site = guest.site_here()
        guest.publish_site(self._cap_site)

    def _follow_values(self) -> None:
        if not hasattr(self._torch._C, "_dispatch_get_computed_kernel_for_dispatch_key"):
            self._probe.notice(
                "Values on a virtual card need PyTorch 2.9 or later. With this one, whatever a kernel would compute "
                "is zero, masks and ids included, so branches and shapes may differ on a real card.",
                "values",
            )
            return
        from ..values import Values

        self._values = Values(self._probe, self._probe.progress)

    def _attach(self) -> None:
        if "WHYOOM_CARD" in os.environ and "WHYOOM_TRIAL" in os.environ and not self._probe.visiting:
            guest.thoroughly(self._follow_values)
        if self._torch.cuda.get_allocator_backend() != "native":
            self._probe.notice(
                "PyTorch is not using its own caching allocator, so owners on the GPU are unknown.", "arrays"
            )
            return
        Cuda._listening = self
        if not Cuda._has_observer:
            Cuda._has_observer = True
            self._torch._C._cuda_attach_out_of_memory_observer(Cuda._observe)

    @staticmethod
    def _observe(*facts: int) -> None:
        if Cuda._listening:
            guest.quietly(Cuda._listening._refused, facts)

    def _refused(self, facts: tuple[int, int, int, int]) -> None:
        """Called from within the failing operator, before any exception exists."""
        if guest.did_without():
            return
        device, _, allowed, free = facts
        event: dict[str, object] = {
            "type": "shortage",
            "time": time.monotonic(),
            "device": device,
            "cap_site": self._cap_site,
        }
        event.update(free=free, allowed=allowed, settings=",".join(filter(None, map(os.environ.get, _SETTINGS))))
        # A snapshot would leave a mark in a history that the user is recording.
        if self._snapshots.allows() and not getattr(self._torch._C, "_cuda_isHistoryEnabled", bool)():
            began = time.monotonic()
            event.update(guest.thoroughly(lambda: self._free_blocks(device)))
            self._snapshots.charge(began)
        self._probe.write(event, "peak")
        self._probe.looks.at_refusal()

    def _free_blocks(self, device: int) -> dict[str, object]:
        segments = [segment for segment in self._torch.cuda.memory_snapshot() if segment["device"] == device]
        sizes = [block["size"] for segment in segments for block in segment["blocks"] if block["state"] == "inactive"]
        return {
            "largest_free": max(sizes, default=0),
            "expandable": any(segment.get("is_expandable") for segment in segments),
            "segments": [_outline(segment) for segment in segments] if len(segments) <= MOST_SEGMENTS else [],
        }

    def calibrate(self, outputs: Any) -> None:
        """Finds where a C++ autograd node keeps its number, by looking for a known one. Only pointers precede it."""
        if not self._tries or not guest.device_live():
            return
        self._tries -= 1
        node = getattr(outputs[0], "grad_fn", None) if outputs else None
        for _ in range(MOST_NODES_TRIED):
            if node is None:
                return
            number, in_python = node._sequence_nr(), isinstance(node, self._torch._C._FunctionBase)
            words = [] if in_python or not number else _words_of(node)
            if number in words:
                guest.set_node_number_at(words.index(number) * 8)
                self._tries = 0
                return
            node = node.next_functions[0][0] if node.next_functions else None


def _outline(segment: dict[str, Any]) -> list[int]:
    free = sum(block["size"] for block in segment["blocks"] if block["state"] == "inactive")
    return [segment["address"], segment["total_size"], free]


def _words_of(node: object) -> list[int]:
    """Read through the kernel, which answers a wrong address with an error and not with a crash."""
    try:
        memory = os.open("/proc/self/mem", os.O_RDONLY)
        try:
            address = int.from_bytes(os.pread(memory, 8, id(node) + _NODE_IN_WRAPPER), sys.byteorder)
            return memoryview(os.pread(memory, 8 * _NODE_WORDS, address)).cast("Q").tolist()
        finally:
            os.close(memory)
    except (OSError, OverflowError, TypeError):
        return []
