"""The way to the probe. A process has room for only one, and under `whyoom run` that one is already there."""

import sys
import threading
from importlib import import_module
from typing import TYPE_CHECKING, Any

from whyoom.base.errors import NO_NATIVE_PART, TO_GET_THE_NATIVE_PART, WhyoomError

lock = threading.RLock()  # over its arrival and its leaving

if TYPE_CHECKING:
    from whyoom.observe.probe.probe import Probe


def module(name: str) -> Any:
    if sys.platform != "linux":
        raise WhyoomError("seeing into a process needs Linux")
    package = "_whyoom" if "_whyoom" in sys.modules else "whyoom"
    try:
        return import_module(f"{package}.observe.probe.{name}")
    except ImportError:
        if package == "_whyoom":
            raise WhyoomError("the `whyoom run` around this job is of another version") from None
        raise WhyoomError(f"{NO_NATIVE_PART}, so it cannot see into a process. {TO_GET_THE_NATIVE_PART}") from None


def running() -> "Probe | None":
    start = sys.modules.get("_whyoom.observe.probe.start") or sys.modules.get("whyoom.observe.probe.start")
    return getattr(start, "running", None)
