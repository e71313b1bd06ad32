"""The phases that the job names with `whyoom.phase`."""

from __future__ import annotations

import sys
import time

from .. import guest
from ..discretion import may_be_secret

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..context import Context
    from .progress import Progress

MOST_NAMES = 256  # that are remembered as checked; a job may name a phase after each step

current: Phases | None = None
sys.modules["_whyoom.probe.phases"] = sys.modules[__name__]  # where `whyoom.phase` looks, whatever its version


class Phases:
    def __init__(self, context: Context, progress: Progress) -> None:
        self._context, self._progress = context, progress
        self._name, self._since = "", 0.0
        self._highest = self._highest_on_devices = 0
        self._shown: dict[str, str] = {}

    def __call__(self, name: str) -> None:
        compiler = sys.modules.get("torch.compiler")
        if compiler is None or not compiler.is_compiling():
            guest.quietly(self._change, name)

    def _change(self, name: str) -> None:
        guest.weigh(False)  # what this phase has built up may be released only in another
        top, on_devices = self._progress.log.highest()
        is_high = top > self._highest or on_devices > self._highest_on_devices
        self._highest, self._highest_on_devices = max(top, self._highest), max(on_devices, self._highest_on_devices)
        if name not in self._shown:
            self._shown = {} if len(self._shown) > MOST_NAMES else self._shown
            self._shown[name] = "***" if may_be_secret(name) else name
        name, now = self._shown[name], time.monotonic()
        event = {"type": "phase", "time": now, "name": name, "before": self._name, "since": self._since}
        self._context.write(event, "peak" if is_high else "tail")
        self._name, self._since = name, now
