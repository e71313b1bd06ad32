"""What could not be seen, and why."""

import os
from collections import Counter
from collections.abc import Iterator

from whyoom.base.units import counted, format_size
from whyoom.ledger.ending import signal_name
from whyoom.ledger.moment import Moment
from whyoom.ledger.run import Run
from whyoom.libraries.known import BY_NAME
from whyoom.observe.interpreters import flag_against_the_probe
from whyoom.record.terms import at_line
from whyoom.report.build.early_end import of_an_early_end
from whyoom.report.build.margin import estimate_notes
from whyoom.report.build.steering import where_it_stood

NOTABLE_SHARE = 0.05  # of the total, for mapped data or for the unexplained
MUCH_CACHED = 0.3
NO_STEP_WAS_SEEN = "--steps had no effect, because no step was seen."
NO_SANDBOX = "There was no sandbox, so each trial may have written to your files."
_FROM_VALUES = {"ZeroDivisionError", "IndexError", "ValueError", "RuntimeError", "AssertionError", "UnpicklingError"}
_UNTESTED_ON_A_GPU = {"tensorflow": "TensorFlow", "mxnet": "MXNet", "theano": "Theano"}
_OF_IMPORTS = {
    "snapshot": (
        "Owners are inferred, since a snapshot has no variables. Nor does it have the CUDA context or other processes. "
        "`whyoom run` sees all three, and so finds more."
    ),
    "profile": (
        "A profile is one moment, not the peak. Owners are inferred from stacks, and a compiled function's "
        "temporaries, JAX's reserve, the context and other processes are not in it: `whyoom run` sees more."
    ),
}


def malloc_keeps_much(moment: Moment) -> bool:
    return moment.ledger.get("cached", 0) > moment.total * MUCH_CACHED


def card_failure(run: Run) -> str:
    """The first operator that it could not run, and the calls that it could not answer."""
    calls = ", ".join(run.unmodelled.unanswered)
    if run.crash and run.crash.is_ours:
        words = f"the virtual card crashed with {signal_name(run.crash.signal)} {where_it_stood(run)}".strip()
        return f"{words}, as it cannot answer {calls}" if calls else words
    if not run.failed_operators:
        return f"the virtual card cannot answer {calls}"
    name, place = run.failed_operators[0]
    words = f"the virtual card cannot run the operator `{name}`"
    if place:
        words += f" ({at_line(os.path.basename(place.file), place.line)})"
    return f"{words}, as it cannot answer {calls}" if calls else words


def _of_the_second_run(run: Run) -> Iterator[str]:
    need = run.need
    if need is None or run.whole_need:
        return
    if need.card_failed:
        reason = card_failure(need)
    elif need.ending.status == "stopped":
        reason = "it was stopped too soon"
    elif need.ending.ran_out_of:
        reason = "it ran out of the host's memory" if need.ending.ran_out_of != "gpu" else "it was refused too"
    else:
        reason = "the job failed in it"
    yield f"The second run did not measure the whole need: {reason}."


def _untested(run: Run) -> Iterator[str]:
    """Beside PyTorch or JAX, one of these most likely only loads the data."""
    used = {framework.name for framework in run.frameworks}
    if run.gpus and used.isdisjoint({"torch", "jax"}):
        for name in sorted(used & _UNTESTED_ON_A_GPU.keys()):
            yield f"whyoom is untested with {_UNTESTED_ON_A_GPU[name]} on a GPU, so the owners there may be wrong."


def notes(run: Run) -> Iterator[str]:
    if run.cut_off_by:
        yield f"The recording stopped early ({run.cut_off_by}); the job went on, and its true peak may be higher."
    if run.unapplied:
        yield f"The plan was not applied: {run.unapplied}."
    elif run.launch.plan:
        yield f"The job ran with a plan: {'; '.join(run.launch.plan)}."
    yield from dict.fromkeys(run.notices)
    moment, end = run.moment, run.end
    if run.launch.imported:
        yield _OF_IMPORTS[run.launch.imported]
        return
    if run.damaged_lines:
        yield f"{counted(run.damaged_lines, 'line')} of the recording could not be read, so figures may be missing."
    yield from _of_gpus(run)
    yield from _untested(run)
    if run.launch.card:
        yield from _of_a_trial(run)
    if moment is None:
        yield "The job ended before its memory could be measured."
        return
    if end is None:
        yield "After whyoom's end each process is known only by itself, at its own peaks."
    main = moment.main
    if run.launch.watched:
        yield "From outside, arrays have no owners and earlier peaks are unseen. `whyoom run` sees into a job."
    elif run.launch.block and not any(process.peak_layouts for process in run.processes):
        yield "Allocations could not be tracked in this process, so lines are unknown, and so are some owners."
    elif main and main.layout.small is None and not run.notices:
        yield (
            "The tap saw no allocations (a static program, an allocator that hides its sizes, or LD_PRELOAD dropped), "
            "so owners are partly unknown."
        )
    elif runtime := next((process.runtime for process in run.processes if process.runtime), None):
        if not any(process.finalized for process in run.processes):
            yield f"{runtime} ended without a last collection, so what was dead is unknown; try `--remedy paced-gc`."
    elif main and not any(process.looks or process.exit for process in run.processes) and not run.notices:
        flag = flag_against_the_probe(run.launch.command)
        reason = f"Python's {flag} keeps the probe out" if flag else "No known framework was seen at work"
        yield f"{reason}, so steps and holders are unknown, and no waste could be looked for."
    if run.launch.block and run.focus and _older_arrays(run.focus) > run.focus.total * NOTABLE_SHARE:
        size = format_size(_older_arrays(run.focus))
        yield f"{size} of arrays are older than this block, so the lines that made them and their growth are unseen."
    if run.launch.steps and not run.steps:
        yield NO_STEP_WAS_SEEN
    if run.ending.status == "stopped" and not run.launch.watched and not run.is_serving:
        when = " before any evaluation" if run.phases == {"load", "train"} else ""
        yield f"The job was cut short{when}; its true peak may come later."
    if moment is not run.focus:
        return
    if moment.data_files > moment.total * NOTABLE_SHARE:
        yield f"{format_size(moment.data_files)} of this is mapped data files, which the kernel can drop for room."
    if malloc_keeps_much(moment):
        yield (
            "`cached` is freed memory that malloc has kept. With glibc, setting MALLOC_MMAP_THRESHOLD_=65536 "
            "returns most of it, at some cost in speed."
        )
    if main and main.layout.small is not None and moment.ledger["unexplained"] > moment.total * NOTABLE_SHARE:
        yield (
            "`unexplained` is mostly older than this block, like Python's own objects: only arrays can be traced back."
            if run.launch.block
            else "`unexplained` is memory that moved faster than it could be surveyed, or was mapped past the tap."
        )


def _older_arrays(moment: Moment) -> int:
    return sum(block.resident for held in moment.held for block in held.blocks if not (block.site or block.tick))


def _of_other_frameworks(run: Run) -> Iterator[str]:
    fullest = max(run.gpus, key=lambda gpu: gpu.peak.ledger.get("other_frameworks", 0), default=None)
    if fullest is None:
        return
    sizes = sum((Counter(process.other_frameworks()) for process in fullest.processes), Counter[str]())
    for name, size in sizes.most_common():
        call = BY_NAME[name].empty_pool
        advice = f" `{call}` gives back what it no longer uses." if call else ""
        yield f"{name} took {format_size(size)} of {fullest.name} for itself (`other_frameworks`).{advice}"


def _of_gpus(run: Run) -> Iterator[str]:
    for gpu in run.gpus:
        if not gpu.processes and gpu.peak.ledger["unexplained"] and not run.launch.watched:
            yield f"The job's allocations on {gpu.name} were not tracked, so owners there are unknown."
    yield from _of_other_frameworks(run)
    tracked = [gpu for gpu in run.gpus if gpu.processes]
    if any(gpu.driver.before_launch is None for gpu in tracked):
        yield "NVML could not be read, so the GPU's context and other processes are not in its peak."
    elif not run.launch.card and any(not gpu.driver.knows_the_job for gpu in tracked):
        yield (
            "NVML does not tell the job's processes from others (a container, or N/A), so other processes count "
            "as they were at the launch, and any that came later count as context."
        )
    if run.ending.refused and not run.launch.card:
        yield "To learn the job's whole need, run it on a virtual card: whyoom run --gpu CARD"


def _was_stuck(run: Run) -> bool:
    latest = max((each.time for process in run.processes for each in process.passes if each.tick), default=0)
    return latest < (run.launch.time + run.last_time) / 2


def _of_a_trial(run: Run) -> Iterator[str]:
    launch = run.launch
    yield from _of_the_second_run(run)
    yield from of_an_early_end(run)
    if run.gpus:
        yield "A virtual card runs no kernels, so the losses and scores that the job printed are placeholders."
    if run.left_out and not run.left_out.doubt:
        last = run.left_out.world - 1
        yield (
            f"Only ranks 0 and {last} ran, and the others are taken to be like rank {last}. "
            "The host's figures are of those two. `--all-ranks` runs each."
        )
    yield from estimate_notes(run)
    if run.ending.ran_out_of == "host" and run.phases <= {"load"}:
        yield (
            "The host's side of a trial is real. To predict a model larger than this machine's RAM, pass "
            '`device_map="cuda"` to `from_pretrained`, or the checkpoint\'s own dtype; or build the model under '
            '`with torch.device("cuda"):`.'
        )
    if not launch.sandboxed:
        yield "There was no sandbox: whatever the job saved holds rubbish."
    if managed := run.unmodelled.managed:
        yield (
            f"{format_size(managed)} of managed memory, as a paged optimizer uses for its state, is not in the peak: "
            "the driver moves it to the host when the card is short."
        )
    if run.end and run.end.stopped_by == "time" and run.stood and _was_stuck(run) and not run.is_serving:
        yield f"It had begun no pass for half of the trial, and stood {where_it_stood(run)}."
    if run.ending.status != "failed" or run.card_failed:
        return
    if run.crash:
        place = f"{run.crash.library or 'native code'} {where_it_stood(run)}".strip()
        yield f"It crashed in {place}. That may be whyoom's fault, since native code gets placeholders too."
    elif run.gpus and _FROM_VALUES & {process.exit.error for process in run.processes if process.exit}:
        yield "The job may be sound: such an error can come from placeholders, or from values too large to follow."
    elif launch.sandboxed:
        barred = (
            "could write only within a copy of its folder" if launch.copied_to else "could not write to system folders"
        )
        network = "" if launch.online else ", and had no network (--online allows downloads)"
        yield f"In its sandbox the job {barred}{network}."
