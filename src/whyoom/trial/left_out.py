"""When a trial of many ranks runs only the first and the last, and whether those two can then speak for all."""

import ast
import os
from pathlib import Path

from whyoom.base.units import MIB
from whyoom.ledger.process import Process
from whyoom.ledger.run import Run
from whyoom.record.events import Doubt
from whyoom.record.terms import MOST_IN_ONE_MACHINE
from whyoom.trial.spec import Spec

MOST_ALWAYS_RUN = 4  # with so few, a first try that came to nothing would cost more than it might save
ALIKE, ALIKE_BYTES = 0.01, 4 * MIB  # shards differ a little, where a size does not divide


def is_worth_trying(spec: Spec) -> bool:
    """Ranks that each have a core take no longer than two."""
    cores = min(len(os.sched_getaffinity(0)), MOST_IN_ONE_MACHINE)
    return spec.card is not None and not spec.all_ranks and spec.card.count > max(MOST_ALWAYS_RUN, cores)


def doubt_of(run: Run, world: int) -> Doubt | None:
    """Why the others may differ. A rank that ran out settles the verdict, whatever they would do."""
    if run.ending.ran_out_of == "gpu" and len(run.gpus) <= 2 and all(len(gpu.processes) == 1 for gpu in run.gpus):
        return None
    pids = {process.pid for gpu in run.gpus for process in gpu.processes}
    ranks = [process for process in run.processes if process.pid in pids]
    if run.ending.status not in ("finished", "stopped") or (run.ending.status == "stopped" and _waited(run, ranks)):
        return "failure"
    if len(run.gpus) != 2 or any(len(gpu.processes) != 1 for gpu in run.gpus) or len(pids) != 2:
        return "cards"
    least, most = sorted(gpu.allocated or 0 for gpu in run.gpus)
    if most - least > max(most * ALIKE, ALIKE_BYTES):
        return "peaks"
    if len({frozenset(each.input_shape for each in rank.passes if each.tick) for rank in ranks if rank.passes}) > 1:
        return "batches"
    files = {file for rank in ranks for file in rank.sites.users_files()}
    return "named" if any(_names_an_inner_rank(Path(run.launch.folder, file), world) for file in files) else None


def _waited(run: Run, ranks: list[Process]) -> bool:
    """Perhaps for a rank that never came."""
    if run.end and run.end.stopped_by == "steps":
        return False
    latest = max((each.time for rank in ranks for each in rank.passes if each.tick), default=0)
    return latest < (run.launch.time + run.last_time) / 2 or bool(run.end and run.end.stopped_by == "stall")


def _names_an_inner_rank(file: Path, world: int) -> bool:
    """As in `if rank == 3`. That is no diagnosis: it only has every rank measured."""
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):
        return False
    for test in (node for node in ast.walk(tree) if isinstance(node, ast.Compare)):
        sides = (test.left, *test.comparators)
        values = [value for side in sides for value in getattr(side, "elts", [side])]
        is_inner = any(isinstance(each, ast.Constant) and each.value in range(1, world - 1) for each in values)
        text = ast.unparse(test).lower()
        if is_inner and ("rank" in text or "process_index" in text) and ("==" in text or " in " in text):
            return True
    return False
