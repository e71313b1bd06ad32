"""Checks that this interpreter can be observed safely, and then starts the probe."""

from __future__ import annotations

import gc
import os
import sys
import time

from ... import native
from ...record.journal import Journal, encode
from ...record.terms import UNTIL

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .probe import Probe

_TAP = os.path.join(native.FOLDER, "libwhyoom_tap.so")
_UNLIKELY_THRESHOLDS = (0x5EED_CAFE, 0x0BAD_F00D)

running: Probe | None = None
_tapped: bool | None = None  # once the interpreter has passed its check


def start(collector_count: int) -> None:
    """`collector_count` is what the collector had counted before the probe was loaded."""
    global running
    folder = os.environ["WHYOOM_RECORDING"]
    try:
        tapped = check_interpreter()
    except (ImportError, RuntimeError) as error:
        version = sys.version.split()[0]
        text = f"The probe stood aside in Python {version}, so steps, owners and holders are unknown there: {error}."
        Journal(folder, "probe", time.monotonic_ns() // 1000).write(encode({"type": "notice", "text": text}))
        return
    from . import guest
    from .probe import Probe

    probe = running = Probe(folder, tapped)
    probe.install()
    if "WHYOOM_COMPARED" in os.environ:
        from . import seeds

        seeds.sow(probe)
    if UNTIL in os.environ and "WHYOOM_TRIAL" in os.environ:
        from . import repeats

        repeats.install(probe)
    guest.set_collector_count(collector_count)


def is_connected() -> bool:
    return _tapped is not None


def check_interpreter() -> bool:
    """Returns whether the tap was preloaded."""
    global _tapped
    if _tapped is None:
        _tapped = _check_interpreter()
    return _tapped


def _check_interpreter() -> bool:
    if sys.implementation.name != "cpython" or sys.abiflags:
        raise RuntimeError("it needs a standard build of CPython")
    from . import guest

    tapped = guest.connect(os.fsencode(_TAP))
    minor, thresholds = sys.version_info[1], gc.get_threshold()
    gc.set_threshold(*_UNLIKELY_THRESHOLDS)
    try:
        found = guest.find_collector(minor, *_UNLIKELY_THRESHOLDS)
    finally:
        gc.set_threshold(*thresholds)
    if not found or not _frames_are_as_known(minor) or not guest.find_main_thread(_main_thread()):
        raise RuntimeError("this version's internals are not known to it")
    return tapped


def _main_thread() -> int:
    threading = sys.modules.get("threading")  # without it, this is the only thread
    return int(threading.main_thread().ident if threading else sys.modules["_thread"].get_ident())


def _frames_are_as_known(minor: int) -> bool:
    from . import guest

    # `minor` must be found in this frame's first slot, and the frame at the line of the call.
    frame, code = sys._getframe, _frames_are_as_known.__code__
    return guest.find_frames(minor, frame(), code, code.co_filename, code.co_name, frame().f_lineno, minor)
