"""Runs one job from launch to end."""

import contextlib
import errno
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_code
from whyoom.observe.remedies import Remedies, parse_remedies
from whyoom.observe.supervisor import cgroup, folder, inherited, last_words, launch, signals, stderr
from whyoom.observe.supervisor.folder import Folders
from whyoom.observe.supervisor.nvml import Gpus
from whyoom.observe.supervisor.pace import Cadence
from whyoom.observe.supervisor.recorder import begin_recording, describe_launch
from whyoom.observe.supervisor.surroundings import Surroundings
from whyoom.observe.supervisor.tree import Tree
from whyoom.record import reader
from whyoom.record.events import End, Notice, Sample
from whyoom.record.plan import Change, Remedy, for_the_probe
from whyoom.record.writer import Writer

PRUNE_INTERVAL = 10.0
GRACE = 5.0  # between asking a job to stop and killing it

Reason = Literal["steps", "time", "stall", "repetition", "limit"]


@dataclass(frozen=True)
class Options:
    limit: int | None = None
    steps: int | None = None
    seconds: float | None = None
    remedies: Remedies = field(default_factory=dict)
    plan: tuple[Change, ...] = ()

    @property
    def for_the_probe(self) -> list[Change]:
        return [change for change in self.plan if not isinstance(change, Remedy)]


@dataclass
class Supervised:
    """A job that has ended."""

    folders: Folders
    end: End
    interrupted_by: int | None = None  # a signal that asked whyoom itself to end
    write_error: str | None = None

    def read(self) -> reader.Recording:
        """The recording, with the end that the job had, even if there was no room left to write it."""
        if not self.folders.run.is_dir():
            raise WhyoomError(f"there is no report, since the recording's folder, {self.folders.recording}, has gone")
        recording = reader.read(self.folders.run)
        recording.supervisor.by_type[End], recording.cut_off_by = [self.end], self.write_error
        if not self.write_error and not folder.has_room(self.folders.run):  # the job's processes write too
            recording.cut_off_by = os.strerror(errno.ENOSPC)
        return recording


class Supervisor:
    def __init__(self, command: list[str], folders: Folders, options: Options, around: Surroundings) -> None:
        """`command` has been resolved. This fails, if it must, before anything has started."""
        self._folders, self._options, self._around = folders, options, around
        self._tree, self._cgroup = Tree(), cgroup.find()
        self._launch = describe_launch(command, self._cgroup)
        self._launch.limit_bytes, self._launch.steps = options.limit, options.steps
        remedies = {
            **parse_remedies([each.name for each in options.plan if isinstance(each, Remedy)]),
            **options.remedies,
        }
        self._launch.remedies = list(remedies)
        self._launch.remedy_parameters = {name: dict(given) for name, given in remedies.items() if given}
        self._launch.plan = [redact_code(f"{change.lever} {change.target}") for change in options.for_the_probe]
        around.describe(self._launch)
        self.recorder = begin_recording(folders, self._tree, self._launch)
        self._gpus = Gpus(Writer(folders.run), around.nvml)
        self._pid, self._witness = 0, signals.Witness(command)
        self._status: int | None = None
        self._interrupted_by: int | None = None
        self._pruned = False

    def supervise(self, meanwhile: Callable[[], object] = bool) -> tuple[Supervised, bytes]:
        """Also gives the end of the job's stderr. `meanwhile` is called after every sample."""
        try:
            end, stderr_tail = self._run_to_the_end(meanwhile)
        finally:
            self._witness.dismiss()
        error = self.recorder.journal.error
        return Supervised(self._folders, end, self._interrupted_by, error.strerror if error else None), stderr_tail

    def _start(self) -> stderr.Listener:
        variables, notices = launch.environment(self._folders.run, self._launch)
        if changes := self._options.for_the_probe:
            variables["WHYOOM_PLAN"] = for_the_probe(changes)
        for text in notices:
            self.recorder.write(Notice(text), "head")
        if self._options.limit or self._options.seconds:
            variables[last_words.VARIABLE] = "1"
        ignored = inherited.ignored_signals()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        around, mask = self._around, signals.block()
        listener = stderr.Listener(around.streams[1] if around.streams else None)
        self._tree.disown(listener.relay)
        self._renew_witness()

        def prepare() -> None:
            listener.enter()
            around.enter()
            for number in ignored:
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

        self._pid = launch.spawn(around.command, around.environment(variables), prepare, around.streams)
        around.begin()
        return listener

    def _run_to_the_end(self, meanwhile: Callable[[], object]) -> tuple[End, bytes]:
        kills_before = self._cgroup.kills()
        listener = self._start()
        stopped_by = None
        try:
            stopped_by = self._watch(meanwhile)
        except Exception as error:  # a fault in whyoom stops the recording, never the job
            self.recorder.write(
                Notice(f"The supervisor stopped measuring after a fault of its own ({error!r})."), "head"
            )
        while self._status is None:
            self._wait(1.0)
        self.recorder.flush()
        self._around.end(self._tree, self.recorder)
        last_words.clear(self._folders.run)
        self._prune()
        code, kills = os.waitstatus_to_exitcode(self._status), self._cgroup.kills()
        end = End(time.monotonic(), code if code >= 0 else None, -code if code < 0 else None, stopped_by)
        end.oom_kills = None if kills is None or kills_before is None else kills - kills_before
        self.recorder.write(end, "head")
        return end, listener.tail(signals.pending_interruption)

    def _watch(self, meanwhile: Callable[[], object]) -> Reason | None:
        limit, deadline = self._options.limit, time.monotonic() + (self._options.seconds or float("inf"))
        next_pruning, cadence = time.monotonic() + PRUNE_INTERVAL, Cadence()
        while self._status is None:
            with cadence.measuring():
                sample = self.recorder.observe()
            self._gpus.observe(self._tree.processes)
            headroom = limit - self._charged(sample) - self.recorder.spike if limit else None
            if limit and headroom is not None and headroom < 0 and self._enforce(limit):
                return "limit"
            if self._options.steps and (waiting := list(self._folders.run.glob("*.stop"))):
                self._stop(waiting)
                return "steps"
            if sample.time >= deadline or self._around.has_stalled(self._tree):
                self._around.before_stopping(self._tree)
                self._stop([])
                return "time" if sample.time >= deadline else "stall"
            if self._around.has_repeated(sample, self._gpus.in_use):
                self._stop([])
                return "repetition"
            if sample.time > next_pruning:
                next_pruning = sample.time + PRUNE_INTERVAL
                self._prune()
            meanwhile()
            self._wait(min(cadence.interval(self.recorder.is_calm(sample), headroom), deadline - sample.time))
        return None

    def _charged(self, sample: Sample) -> int:
        return sample.total - self.recorder.reclaimable(sample)

    def _enforce(self, limit: int) -> bool:
        """Holds the job still and measures it exactly: nobody is killed on an estimate."""
        spike, verdict = self.recorder.spike, signal.SIGCONT
        try:
            self._tree.send(signal.SIGSTOP)
            if self._charged(self.recorder.observe(exact=True)) + spike > limit:
                verdict = signal.SIGKILL
                last_words.ask_for(self._folders.run, self._tree.processes)
        finally:
            self._tree.send(verdict)
        return verdict == signal.SIGKILL

    def _stop(self, waiting: list[Path]) -> None:
        """`waiting` are the markers of processes that have done their steps and wait inside the probe."""
        try:
            self._tree.send(signal.SIGSTOP)
            self.recorder.observe(exact=True)
            self._gpus.observe(self._tree.processes, now=True)
            last_words.ask_for(self._folders.run, self._tree.processes)
            self._tree.send(signal.SIGTERM)
            for marker in waiting:
                with contextlib.suppress(OSError):
                    marker.unlink()
                    if int(marker.stem) in self._tree.processes:
                        os.kill(int(marker.stem), signal.SIGKILL)
        finally:
            self._tree.send(signal.SIGCONT)
        deadline = time.monotonic() + GRACE
        while self._tree.refresh() and time.monotonic() < deadline:
            self._wait(Cadence.LEAST)
        self._tree.send(signal.SIGKILL)

    def _prune(self) -> None:
        if folder.prune(self._folders.run, self._tree.processes, self.recorder.largest_shares) and not self._pruned:
            self._pruned = True
            self.recorder.write(
                Notice("To keep the recording small, the smallest ended processes were dropped from it."), "head"
            )

    def _wait(self, seconds: float) -> None:
        """Sleeps, passes on signals, and collects the dead."""
        caught = signals.wait(signals.awaited(), seconds)
        if caught and caught.number != signal.SIGCHLD:
            self._handle(caught)
        if self._witness.is_spent():
            self._renew_witness()
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._status = ended[1]

    def _handle(self, caught: signals.Caught) -> None:
        if caught.sender in self._tree.processes:  # the job knows whom it has told
            self._renew_witness()
            return
        if caught.number in signals.interruptions():
            self._interrupted_by = caught.number
        if self._status is None:
            signals.pass_on(caught, self._pid, self._witness)

    def _renew_witness(self) -> None:
        self._witness.renew()
        self._tree.disown(self._witness.pid)
