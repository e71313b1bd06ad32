"""Only in the trials of `whyoom fix`: notes each backward pass's loss and length, to compare runs by.

This reads values and so waits for the GPU, which the probe otherwise never does. The notes go to a scratch folder
that is deleted after the trial, and never into the recording.
"""

from __future__ import annotations

import os
import time

from ..seeds import rank
from .torch_graphs import nodes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_PASSES = 100_000  # for each process: 2 MB, and far more than it takes for two runs to part


class Losses:
    def __init__(self, torch: Any, folder: str) -> None:
        self._torch, self._folder = torch, folder
        self._stem, self._pid, self._passes = "", 0, 0

    def note_backward(self, outputs: Any) -> None:
        self._passes += 1
        if self._passes > MOST_PASSES:
            return
        tensors = [each for each in outputs if issubclass(type(each), self._torch.Tensor)]
        try:
            self._note("graphs", _operations(tensors))
            for tensor in tensors:
                if self._can_be_read(tensor):
                    self._note("losses", float(tensor.item()))
        except (RuntimeError, TypeError, OSError):  # a tensor without data, or a full disk
            return

    def _can_be_read(self, tensor: Any) -> bool:
        if type(tensor) is not self._torch.Tensor or tensor.numel() != 1:
            return False
        return not (tensor.is_cuda and self._torch.cuda.is_current_stream_capturing())

    def _note(self, suffix: str, value: float) -> None:
        if self._pid != os.getpid():  # the names sort by rank, and then by who came first
            self._pid = os.getpid()
            self._stem = os.path.join(self._folder, f"{rank():06}-{time.monotonic_ns():020}-{self._pid}")
        # Not kept open, since the job may close or count descriptors.
        file = os.open(f"{self._stem}.{suffix}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(file, f"{value!r}\n".encode())
        finally:
            os.close(file)


def _operations(tensors: list[Any]) -> int:
    """A patch that cuts a gradient off makes them fewer, though the loss is the same. One that clones does no harm."""
    seen: dict[int, object] = {}
    names = [type(node).__name__ for tensor in tensors for node in nodes(tensor.grad_fn, seen)]
    return sum(not name.startswith("CloneBackward") for name in names)
