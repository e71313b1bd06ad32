"""Before it ends a job, the supervisor lets Julia and R collect once, which is how their dead bytes are measured.

Such a process leaves PID.collects in the run's folder. Once that is renamed to PID.collects.now, it collects at its
next large allocation, removes the file, and stops itself.
"""

import contextlib
import os
import signal
import time
from collections.abc import Container
from pathlib import Path

VARIABLE = "WHYOOM_MAY_END"
PATIENCE, INTERVAL = 2.0, 0.005


def ask_for(run: Path, alive: Container[int]) -> None:
    """The job should be standing still. Only those processes go on."""
    asked = []
    for marker in run.glob("*.collects"):
        with contextlib.suppress(OSError, ValueError):
            if int(marker.stem) in alive:
                asked.append(marker.rename(f"{marker}.now"))
                os.kill(int(marker.stem), signal.SIGCONT)
    deadline = time.monotonic() + PATIENCE
    while any(marker.exists() for marker in asked) and time.monotonic() < deadline:
        time.sleep(INTERVAL)
    if asked:
        time.sleep(INTERVAL)  # for the last of them to stop itself, lest it do so after it is told to go on


def clear(run: Path) -> None:
    for marker in run.glob("*.collects*"):
        with contextlib.suppress(OSError):
            marker.unlink()
