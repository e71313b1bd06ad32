"""Runs a job to its end: as it is, or as a trial. Every verb's trials are run here, and so get the same verdict."""

import contextlib
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_message
from whyoom.importers.text import shortage_in
from whyoom.ledger.run import Run
from whyoom.ledger.trial import DOUBTS
from whyoom.observe.supervisor import folder, launch, procfs
from whyoom.observe.supervisor.supervise import Supervised, Supervisor
from whyoom.record.events import LeftOut, Said
from whyoom.record.reader import LEAN, NEED, Recording
from whyoom.record.terms import MOST_IN_ONE_MACHINE
from whyoom.record.writer import Writer
from whyoom.trial import left_out, reads
from whyoom.trial.enclosure import STDERR, STDOUT, Enclosure
from whyoom.trial.sandbox.choice import Mechanism
from whyoom.trial.scratch import Scratch, check_room
from whyoom.trial.spec import Spec

LAST_LINES, LAST_BYTES = 8, 8192  # enough for the end of a traceback
SHARE_OF_THE_HOST = 0.8  # for the further runs, which nobody asked for and which may copy far more to the host

# Is given a trial, the folder with its output, and the files that it wrote as `Sandbox.written` gives them.
Inspector = Callable[[Supervised, Path, dict[Path, Path]], None]


class Interrupted(Exception):
    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


@dataclass
class Trial:
    job: Supervised
    last_output: list[str] = field(default_factory=list)  # if that was captured
    read: list[str] = field(default_factory=list)  # the paths that it opened, if they were listed

    @cached_property
    def recording(self) -> Recording:
        """For whoever runs many: it raises unless the trial was left to end, and was recorded whole."""
        if self.job.interrupted_by:
            raise Interrupted(self.job.interrupted_by)
        recording, out = self.job.read(), self.job.folders.recording
        if recording.cut_off_by:
            raise WhyoomError(f"cannot record into {out}: {recording.cut_off_by}; name another folder with --out")
        return recording


def supervise(supervisor: Supervisor, meanwhile: Callable[[], object] = bool) -> Supervised:
    """A job that fails may say on stderr what nothing could measure."""
    job, stderr_tail = supervisor.supervise(meanwhile)
    if job.end.exit_code != 0 and not job.end.stopped_by:
        with contextlib.suppress(Exception):  # the job's own status matters more than any fault of ours
            if message := shortage_in(stderr_tail):
                supervisor.recorder.write(Said(message), "head")
    return job


def run_trial(spec: Spec, out: Path | None, tell: Callable[[str], object], inspect: Inspector | None = None) -> Trial:
    """A failure shows only where a virtual card ended, so the job then runs again on one that refuses nothing."""
    trial, spec = _run_enough_ranks(spec, out, tell, inspect)
    try:
        first = Run(trial.job.read()) if spec.card and not trial.job.interrupted_by else None
    except Exception:  # its caller comes upon the same, and knows what the job's status is worth
        return trial
    # Not for a job that adapts to refusals: one that probes for its largest batch would never stop.
    if first is None or first.ending.ran_out_of != "gpu" or first.survived or first.card_failed:
        return trial
    if first.serving:  # it sizes its cache to the card, so it has no need of its own
        return trial
    if spec.mechanism is Mechanism.NONE or spec.bottomless:
        return trial
    again = silently(spec, first)
    try:
        tell("it does not fit; running it once more, silently, to measure what it needs")
        further = _run_enough_ranks(replace(again, bottomless=True), first.folder / NEED, tell)[0].job
        if not further.interrupted_by and _may_fit_without_workspaces(Run(trial.job.read())):
            tell("it may fit without the workspaces of its convolutions; trying that too")
            further = _run_enough_ranks(replace(again, lean=True), first.folder / LEAN, tell)[0].job
        trial.job.interrupted_by = further.interrupted_by
    except WhyoomError as error:
        tell(str(error))
    return trial


def _run_enough_ranks(
    spec: Spec, out: Path | None, tell: Callable[[str], object], inspect: Inspector | None = None
) -> tuple[Trial, Spec]:
    """The first and the last, and then all if those two leave a doubt. Also gives the spec for any further run."""
    outer_ranks_only = left_out.is_worth_trying(spec)
    trial = run_once(replace(spec, outer_ranks_only=outer_ranks_only), out, inspect)
    run = Run(trial.job.read()) if outer_ranks_only and not trial.job.interrupted_by else None
    if run is None or run.left_out is None:
        return trial, spec
    world = run.left_out.world
    doubt = run.left_out.doubt or left_out.doubt_of(run, world)
    if doubt is None:
        return trial, spec
    if world > MOST_IN_ONE_MACHINE:
        if (run.peak.total if run.peak else 0) * world / 2 > spare_host(run):
            Writer(run.folder).write(LeftOut(world, doubt), "head")
            return trial, spec
        spec = replace(spec, options=replace(spec.options, limit=spec.options.limit or spare_host(run)))
    tell(f"ranks 0 and {world - 1} cannot stand for the others, as {DOUBTS[doubt]}; running all {world}")
    shutil.rmtree(run.folder)
    with contextlib.suppress(OSError):
        trial.job.folders.recording.rmdir()
    spec = replace(spec, all_ranks=True)
    return run_once(spec, out, inspect), spec


def silently(spec: Spec, first: Run) -> Spec:
    """For a further run of that job."""
    options = replace(spec.options, limit=spec.options.limit or spare_host(first))
    return skipping_like(replace(spec, options=options, captured=True), first)


def skipping_like(spec: Spec, earlier: Run) -> Spec:
    """Trials that are compared must see the same of the job."""
    return replace(spec, skips_at=earlier.skipped.step) if earlier.skipped else spec


def spare_host(run: Run) -> int:
    """How much of the host a further run of that job may take."""
    return int(min(procfs.sizes("/proc/meminfo")["MemAvailable"], run.launch.capacity) * SHARE_OF_THE_HOST)


def run_once(spec: Spec, out: Path | None, inspect: Inspector | None = None) -> Trial:
    command = launch.resolve(spec.command)
    folders = folder.create(out, command)
    with contextlib.closing(Scratch()) as scratch:
        try:
            enclosure = Enclosure(spec, command, folders.run, scratch)
        except WhyoomError:
            with contextlib.suppress(OSError):
                folders.run.rmdir()
                folders.recording.rmdir()
            raise
        with contextlib.closing(enclosure):
            job = supervise(Supervisor(command, folders, spec.options, enclosure))
        check_room(enclosure.sandbox.scratch)
        if (output := enclosure.output) is None:
            return Trial(job)
        check_room(output)
        if inspect and not job.interrupted_by:
            inspect(job, output, enclosure.sandbox.written())
        last_output = _end_of(output / STDERR) or _end_of(output / STDOUT)
        return Trial(job, last_output, reads.listed(output, enclosure.sandbox.copied_to))


def _may_fit_without_workspaces(run: Run) -> bool:
    """A workspace that is granted stays in the cache, where a later block can pin it."""
    had_any = any(each.with_workspaces for gpu in run.gpus for process in gpu.processes for each in process.reserves)
    need, card = run.whole_need, run.launch.card
    return had_any and need is not None and card is not None and all(gpu.least <= card.total for gpu in need.gpus)


def _end_of(file: Path) -> list[str]:
    with file.open("rb") as stream:
        stream.seek(max(0, file.stat().st_size - LAST_BYTES))
        lines = stream.read().decode(errors="replace").splitlines()
    return [redact_message(line) for line in [line for line in lines if line.strip()][-LAST_LINES:]]
