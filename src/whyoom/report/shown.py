"""Places, pools and ranks, as every format shows them."""

import contextlib
import os
import re
import unicodedata

from whyoom.base.units import format_shape, format_size
from whyoom.record.terms import at_line
from whyoom.report.model import Failure, Pool, Program, Ranks, Report, Temporaries, Where

_IN_A_MESSAGE = {
    "held": "live",
    "cached": "cached",
    "context": "context and libraries",
    "other_processes": "other processes",
    "unexplained": "outside the allocator",
}
_ENDS = {
    "finished": "finished",
    "stopped": "stopped",
    "out_of_memory": "ran out of memory",
    "failed": "failed",
    "echo": "lost the others",
    "killed": "ended by a signal",
    "unknown": "no end recorded",
}


def harmless(text: str) -> str:
    """Names come from the job, and must not reach the terminal as control codes."""
    return "".join("?" if unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Zl", "Zp") else letter for letter in text)


def short(where: Where) -> str:
    name = re.split(r"[/\\]", where.file)[-1]  # it may be another system's
    with contextlib.suppress(FileNotFoundError):  # the working folder has gone
        if where.file.startswith(os.getcwd() + os.sep):
            name = os.path.relpath(where.file)
    return at_line(name, where.line)


def shown_pools(report: Report) -> list[Pool]:
    """Of a job of many nodes, those of the run that tells most. They come first, and each run's begin with its host."""
    hosts = [number for number, pool in enumerate(report.pools) if pool.name == "host"]
    return report.pools[: hosts[1]] if len(hosts) > 1 else report.pools


def describe_ranks(group: Ranks) -> str:
    peaks = {"GPU": group.gpu_peak_bytes, "host": group.host_peak_bytes}
    end = f"failed with {group.error}" if group.status == "failed" and group.error else _ENDS[group.status]
    return ", ".join([*(f"{name} {format_size(size)}" for name, size in peaks.items() if size), end, *group.causes])


def owner_names(failure: Failure | None) -> dict[str, str]:
    """A message knows less than a run does, so its owners have other names. Without a failure, they are a table's."""
    if failure is None:
        return {**_IN_A_MESSAGE, "unexplained": "in use"}
    return _IN_A_MESSAGE if failure.cached_bytes is not None else {**_IN_A_MESSAGE, "unexplained": "the rest"}


def describe_program(program: Program) -> str:
    sizes = {"arguments": program.arguments_bytes, "new outputs": program.outputs_bytes - program.donated_bytes}
    sizes["temporaries"] = program.temporaries_bytes
    words = ", ".join(f"{name} {format_size(size)}" for name, size in sizes.items())
    if sum(each.bytes for each in program.largest) > program.temporaries_bytes and sizes["new outputs"]:
        words += ", and more of those within the outputs' memory"
    return words


def describe_temporaries(kind: Temporaries) -> str:
    words = f"{format_shape(kind.shape)} {kind.dtype}"
    if kind.count > 1:
        words = f"{kind.count} of {words}"
    if kind.saved:
        words += ", kept for backward"
    return f"{words}, made at {short(kind.where)}" if kind.where else words
