"""Follows a job that is already running, from outside and without touching it."""

import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from whyoom.base.errors import WhyoomError
from whyoom.observe.supervisor import cgroup, folder, procfs, signals
from whyoom.observe.supervisor.nvml import Gpus
from whyoom.observe.supervisor.pace import Cadence
from whyoom.observe.supervisor.recorder import begin_recording, describe_launch
from whyoom.observe.supervisor.tree import Tree
from whyoom.record.events import End
from whyoom.record.writer import Writer


class Watcher:
    def __init__(self, pid: int, out: Path | None, block: bool = False) -> None:
        """With `block`, the process has asked for this itself, and records from within too."""
        if sys.platform != "linux":
            raise WhyoomError("`whyoom watch` needs Linux; `whyoom explain` works anywhere")
        self._pid, self._tree = pid, Tree(pid)
        if pid not in (process.pid for process in self._tree.refresh() + self._tree.refresh()):
            raise WhyoomError(f"there is no running process {pid}")
        if not procfs.read(f"/proc/{pid}/smaps_rollup") and not procfs.read(f"/proc/{pid}/maps"):
            raise WhyoomError(f"process {pid} is not yours to read; watch it as its owner or as root")
        command = os.fsdecode(procfs.read(f"/proc/{pid}/cmdline") or b"?").rstrip("\0").split("\0")
        self.folders = folder.create(out, command)
        self._cgroup = cgroup.find(Path("/proc", str(pid)))
        launch = describe_launch(command, self._cgroup)
        launch.watched, launch.block = None if block else pid, block
        self._recorder = begin_recording(self.folders, self._tree, launch)
        self._gpus = Gpus(Writer(self.folders.run), None, self._tree.processes)
        self._leaving = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
        signal.pthread_sigmask(signal.SIG_BLOCK, self._leaving)

    def watch(self, seconds: float | None, meanwhile: Callable[[], object] = bool) -> None:
        """Until the process ends, that time has passed, or Ctrl-C. `meanwhile` is called after every sample."""
        kills_before, deadline, cadence = self._cgroup.kills(), time.monotonic() + (seconds or float("inf")), Cadence()
        stopped_by: Literal["time", "interrupt"] | None = None
        sample = self._recorder.observe(exact=True)
        while self._pid in self._tree.processes and not stopped_by:
            self._gpus.observe(self._tree.processes)
            meanwhile()
            if signals.wait(self._leaving, cadence.interval(self._recorder.is_calm(sample), None)):
                stopped_by = "interrupt"
            elif time.monotonic() >= deadline:
                stopped_by = "time"
            with cadence.measuring():
                sample = self._recorder.observe(exact=bool(stopped_by))
        self._recorder.flush()
        kills = self._cgroup.kills()
        oom_kills = None if kills is None or kills_before is None else kills - kills_before
        self._recorder.write(End(time.monotonic(), None, None, stopped_by, oom_kills), "head")
