"""Appends events to a recording, within a fixed amount of space.

A journal has three streams. `head` keeps the start and whatever is said only once. `peak` and
`tail` each alternate between two files, so the latest highs and the latest events survive however
long the job runs. A file is open only while it is written, and every line is on its way to disk
before the call returns, so SIGKILL costs at most a torn last line.

The probe imports this, so it keeps to Python 3.8 and to modules that every interpreter has loaded.
"""

from __future__ import annotations

import os

from .terms import FORMAT

START_BYTES = 256 << 10
HEAD_BYTES = 2 << 20
SEGMENT_BYTES = 1 << 20

_ESCAPES = {**{code: f"\\u{code:04x}" for code in range(32)}, ord('"'): '\\"', ord("\\"): "\\\\"}


def encode(value: object) -> str:
    """JSON, without importing `json` into a job that may have a json.py of its own."""
    if value is None:
        return "null"
    if isinstance(value, str):
        return f'"{value.translate(_ESCAPES)}"'
    if isinstance(value, dict):
        return "{" + ",".join([f"{encode(str(key))}:{encode(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ",".join(map(encode, value)) + "]"
    return f"{value:.6f}" if isinstance(value, float) else str(value).lower()


class Journal:
    """One writer's files. After a failed write it falls silent, and `error` says why."""

    def __init__(self, folder: str, writer: str, image: int) -> None:
        self.image = image
        self.error: OSError | None = None
        self._prefix = os.path.join(folder, f"{os.getpid()}-{image}.{writer}")
        self._header = encode({"type": "header", "format": FORMAT, "pid": os.getpid(), "image": image})
        self._sizes = {"head": 0, "peak": 0, "tail": 0}
        self._turns = {"peak": 0, "tail": 0}

    def write(self, line: str, keep: str = "tail") -> None:
        """Append one encoded event. `keep` names the stream that decides how long it is kept."""
        if self.error:
            return
        if self._sizes["head"] < START_BYTES:
            keep = "head"
        elif keep == "head" and self._sizes["head"] > HEAD_BYTES:
            keep = "tail"
        if keep != "head" and self._sizes[keep] > SEGMENT_BYTES:
            self._sizes[keep], self._turns[keep] = 0, 1 - self._turns[keep]
        fresh = not self._sizes[keep]
        data = (f"{self._header}\n{line}\n" if fresh else f"{line}\n").encode("utf-8", "replace")
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if fresh else 0)
        try:
            file = os.open(f"{self._prefix}.{keep}{self._turns.get(keep, '')}.jsonl", flags, 0o666)
            try:
                while data:
                    written = os.write(file, data)
                    self._sizes[keep] += written
                    data = data[written:]
            finally:
                os.close(file)
        except OSError as error:
            if error.errno is None:  # a TimeoutError that another thread has raised in this one
                raise
            self.error = error.with_traceback(None)
