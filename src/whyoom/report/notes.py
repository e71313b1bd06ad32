"""What could not be seen, and why."""

import re
from collections.abc import Iterator

from whyoom.ledger.moment import Moment
from whyoom.ledger.run import Run
from whyoom.units import counted, format_size

NOTABLE_SHARE = 0.05  # of the total, for mapped data or for the unexplained
MUCH_CACHED = 0.3
_PYTHON = re.compile(r"(^|/)python[\d.]*$")


def malloc_keeps_much(moment: Moment) -> bool:
    return moment.ledger.get("cached", 0) > moment.total * MUCH_CACHED


def notes(run: Run) -> Iterator[str]:
    yield from dict.fromkeys(run.notices)
    moment, end = run.moment, run.end
    if run.damaged_lines:
        yield f"{counted(run.damaged_lines, 'line')} of the recording could not be read, so figures may be missing."
    if moment is None:
        yield "The job ended before its memory could be measured."
        return
    if end is None:
        yield "After whyoom's end each process is known only by itself, at its own peaks."
    main = moment.main
    if main and main.layout.small is None and not run.notices:
        yield (
            "The tap saw no allocations (a static program, an allocator that hides its sizes, or LD_PRELOAD dropped), "
            "so owners are partly unknown."
        )
    elif main and not any(process.looks or process.exit for process in run.processes) and not run.notices:
        flags = {"-I", "-E", "-S"} & set(run.launch.command[1:3]) if _PYTHON.search(run.launch.command[0]) else set()
        reason = f"Python's {flags.pop()} keeps the probe out" if flags else "No PyTorch or NumPy work was seen"
        yield f"{reason}, so steps and holders are unknown, and no waste could be looked for."
    if run.launch.steps and not run.steps:
        yield "--steps had no effect, because no step was seen."
    if run.ending.status == "stopped":
        phases = {process.phase(each.tick) for process in run.processes for each in process.passes}
        yield (
            "The job was cut short"
            + " before any evaluation" * (phases == {"load", "train"})
            + "; its true peak may come later."
        )
    if moment.data_files > moment.total * NOTABLE_SHARE:
        yield f"{format_size(moment.data_files)} of this is mapped data files, which the kernel can drop for room."
    if malloc_keeps_much(moment):
        yield (
            "`cached` is freed memory that malloc has kept. With glibc, setting MALLOC_MMAP_THRESHOLD_=65536 "
            "returns most of it, at some cost in speed."
        )
    if main and main.layout.small is not None and moment.ledger["unexplained"] > moment.total * NOTABLE_SHARE:
        yield "`unexplained` is memory that moved faster than it could be surveyed, or was mapped past the tap."
