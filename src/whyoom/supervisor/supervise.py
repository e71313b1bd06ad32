"""Runs one job from launch to end."""

import contextlib
import errno
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from whyoom.errors import WhyoomError
from whyoom.record import reader
from whyoom.record.events import End, Notice, Said, Sample
from whyoom.supervisor import cgroup, folder, inherited, last_words, launch, signals, stderr
from whyoom.supervisor.nvml import Gpus
from whyoom.supervisor.pace import Cadence
from whyoom.supervisor.recorder import begin_recording, describe_launch, new_journal
from whyoom.supervisor.tree import Tree
from whyoom.supervisor.trial import Plan, Trial
from whyoom.supervisor.trial.sandbox import Mechanism

PRUNE_INTERVAL = 10.0
GRACE = 5.0  # between asking a job to stop and killing it

Reason = Literal["steps", "time", "limit"]


@dataclass(frozen=True)
class Options:
    limit: int | None = None
    steps: int | None = None
    seconds: float | None = None
    remedies: tuple[str, ...] = ()


class Supervisor:
    def __init__(self, command: list[str], out: Path | None, options: Options, plan: Plan | None = None) -> None:
        """Fails, if it must, before anything has started."""
        self._command, self._options = launch.resolve(command), options
        if sys.platform != "linux":
            raise WhyoomError("running a job needs Linux; `whyoom explain` works anywhere")
        self.recording, self.run = folder.create(out, self._command)
        self._trial = self._prepare(plan) if plan else None
        self._tree, self._cgroup = Tree(), cgroup.find()
        self.launch = describe_launch(self._command, self._cgroup)
        self.launch.limit_bytes, self.launch.steps, self.launch.remedies = (
            options.limit,
            options.steps,
            [*options.remedies],
        )
        if self._trial:
            plan, copied_to = self._trial.plan, self._trial.sandbox.copied_to
            self.launch.card, self.launch.copied_to = plan.card, str(copied_to) if copied_to else None
            self.launch.sandboxed, self.launch.online = plan.mechanism is not Mechanism.NONE, plan.online
        self.recorder = begin_recording(self.recording, self.run, self._tree, self.launch)
        self._books = self._trial.books if self._trial else None
        self._gpus = Gpus(new_journal(str(self.run)), self._books.as_nvml() if self._books else None)
        self.interrupted_by: int | None = None  # a signal that asked whyoom itself to end
        self._pid, self._witness = 0, signals.Witness(self._command)
        self._status: int | None = None
        self._pruned = False

    def _prepare(self, plan: Plan) -> Trial:
        try:
            return Trial(plan, self._command, self.run)
        except WhyoomError:
            with contextlib.suppress(OSError):
                self.run.rmdir()
                self.recording.rmdir()
            raise

    def supervise(self, meanwhile: Callable[[], object] = bool) -> End:
        """`meanwhile` is called after every sample."""
        try:
            end = self._see_through(meanwhile)
            if self._trial:
                self._trial.conclude()
            return end
        finally:
            self._witness.dismiss()
            if self._trial:
                self._trial.close()

    def read_back(self, end: End) -> reader.Recording:
        """The recording, with the end that the job had, even if there was no room left to write it."""
        if not self.run.is_dir():
            raise WhyoomError(f"there is no report, since the recording's folder, {self.recording}, has gone")
        recording = reader.read(self.run)
        recording.supervisor.by_type[End] = [end]
        if error := self.recorder.journal.error:
            recording.cut_off_by = error.strerror
        elif not folder.has_room(self.run):  # then the job's processes may have failed to write their part
            recording.cut_off_by = os.strerror(errno.ENOSPC)
        return recording

    def _start(self) -> stderr.Listener:
        variables, notices = launch.environment(self.run, self.launch)
        for text in notices:
            self.recorder.write(Notice(text), "head")
        if self._options.limit or self._options.seconds:
            variables[last_words.VARIABLE] = "1"
        ignored = inherited.ignored_signals()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        trial, mask = self._trial, signals.block()
        streams = trial.plan.streams if trial else None
        listener = stderr.Listener(streams[1] if streams else None)
        self._tree.disown(listener.relay)
        self._renew_witness()

        def prepare() -> None:
            listener.enter()
            if trial:
                trial.sandbox.enter()
            for number in ignored:
                signal.signal(number, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

        if trial:
            self._pid = launch.spawn(trial.sandbox.command, trial.environment(variables), prepare, streams)
            trial.begin()
        else:
            self._pid = launch.spawn(self._command, variables, prepare, streams)
        return listener

    def _see_through(self, meanwhile: Callable[[], object]) -> End:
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
        if self._trial:
            self._tree.send(signal.SIGKILL)  # a trial leaves nothing behind, and its sandbox is about to go
        if self._books:
            self.recorder.write(self._books.unmodelled(), "head")
        last_words.clear(self.run)
        self._prune()
        code, kills = os.waitstatus_to_exitcode(self._status), self._cgroup.kills()
        end = End(time.monotonic(), code if code >= 0 else None, -code if code < 0 else None, stopped_by)
        end.oom_kills = None if kills is None or kills_before is None else kills - kills_before
        self.recorder.write(end, "head")
        tail = listener.tail(signals.pending_interruption)
        if code and not stopped_by:
            with contextlib.suppress(Exception):  # the job's own status matters more than any fault of ours
                if sign := stderr.shortage_in(tail):
                    self.recorder.write(Said(sign), "head")
        return end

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
            if self._options.steps and (waiting := list(self.run.glob("*.stop"))):
                self._stop(waiting)
                return "steps"
            if sample.time >= deadline:
                self._stop([])
                return "time"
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
                last_words.hear(self.run, self._tree.processes)
        finally:
            self._tree.send(verdict)
        return verdict == signal.SIGKILL

    def _stop(self, waiting: list[Path]) -> None:
        """`waiting` are the markers of processes that have done their steps and wait inside the probe."""
        try:
            self._tree.send(signal.SIGSTOP)
            self.recorder.observe(exact=True)
            self._gpus.observe(self._tree.processes, now=True)
            last_words.hear(self.run, self._tree.processes)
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
        if folder.prune(self.run, self._tree.processes, self.recorder.largest_shares) and not self._pruned:
            self._pruned = True
            self.recorder.write(
                Notice("To keep the recording small, the smallest ended processes were dropped from it."), "head"
            )

    def _wait(self, seconds: float) -> None:
        """Sleeps, passes on signals, and collects the dead."""
        caught = signals.wait(signals.awaited(), seconds)
        if caught and caught.number != signal.SIGCHLD:
            self._hear(caught)
        if self._witness.is_spent():
            self._renew_witness()
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid:
                    self._status = ended[1]

    def _hear(self, caught: signals.Caught) -> None:
        if caught.sender in self._tree.processes:  # the job knows whom it has told
            self._renew_witness()
            return
        if caught.number in signals.interruptions():
            self.interrupted_by = caught.number
        if self._status is None:
            signals.pass_on(caught, self._pid, self._witness)

    def _renew_witness(self) -> None:
        self._witness.renew()
        self._tree.disown(self._witness.pid)
