"""What a JAX job asks of a GPU: its pool, and the compiled program that fills it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from whyoom.diagnose.change import Change, Outlook
from whyoom.diagnose.evidence.pool import Evidence
from whyoom.diagnose.finding import Figures
from whyoom.ledger.gpu import Gpu
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.moment import Part
from whyoom.ledger.sites import Place
from whyoom.ledger.xla import largest_share, part_in
from whyoom.record.events import Pass, Program, Temporaries

USABLE = 0.97  # of a pool; the rest is lost between its blocks
LEAST_POSITIONS = 128
LEAST_INPUT = 0.05  # of a layer's largest array; what is smaller is a statistic
MOST_OF_THE_SAVED = 0.6  # must be made within a function, for it to be the one to recompute


@dataclass
class Need:
    process: GpuProcess
    part: Part
    program: Program | None
    total: int  # in the pool
    whole: bool  # whether that was measured to its true peak
    limit: int  # of the pool, as the job has it
    capacity: int
    largest_limit: int  # that the card has room for

    def option(self, lever: str, saving: int, **figures: object) -> Change:
        left = self.total - saving
        outlook: Outlook = "enough" if left <= self.limit * USABLE else "close"
        if left > self.largest_limit:
            outlook = "not_enough"
        return Change(lever, figures=Figures(**figures), saves=saving, outlook=outlook if self.whole else "partial")

    @property
    def current(self) -> Pass | None:
        return self.part.current

    @property
    def working(self) -> int:
        """What its program takes while it runs, beside the state."""
        program = self.program
        if program is None:
            return 0
        return program.temporaries + max(0, program.outputs - program.donated - sum(program.replaced.values()))


def fullest_part(evidence: Evidence) -> tuple[Gpu, Part, bool] | None:
    """JAX's part of this card, from the run that measured the whole need if there is one; and whether there is."""
    need, gpu = evidence.run.whole_need, evidence.gpu
    whole = next((each for each in need.gpus if each.name == evidence.moment.pool), None) if need else None
    if whole and evidence.failed and (part := part_in(whole.peak)):
        return whole, part, True
    part = part_in(evidence.moment)
    return (gpu, part, False) if gpu and part else None


def need_of(evidence: Evidence) -> Need | None:
    """None unless JAX ran out on this card."""
    found = fullest_part(evidence) if evidence.failed and not evidence.run.card_failed else None
    if found is None or evidence.gpu is None or not evidence.gpu.capacity:
        return None
    _, part, whole = found
    process, program, capacity = part.process, part.program, evidence.gpu.capacity
    if not isinstance(process, GpuProcess) or not process.pool_limit:
        return None
    request = evidence.refused.request.size if evidence.refused and not process.is_direct else 0
    total = process.most_reserved if whole else max(part.live + request, program.total if program else 0)
    outside = sum(evidence.moment.ledger.get(owner, 0) for owner in ("context", "other_processes", "other_frameworks"))
    largest = int(capacity * largest_share(capacity, outside))
    return Need(process, part, program, total, whole, process.pool_limit, capacity, largest)


class Recomputable(NamedTuple):
    """Each of `calls` layers runs that line. The function is the layer, or has the loop over them."""

    function: str
    place: Place
    calls: int
    saving: int


def recomputable(program: Program) -> Recomputable | None:
    """The innermost function of the user's whose repeated calls make most of what is kept for the backward pass."""
    repeated = [each for each in program.largest if each.role == "saved" and each.count > 1]
    within: dict[tuple[str, str], list[Temporaries]] = defaultdict(list)
    frames: dict[tuple[str, str], tuple[int, Place]] = {}  # how far from the outermost each is, and a line of it
    for kind in repeated:
        for depth, (file, line, function) in enumerate(reversed(kind.stack)):
            if function and kind not in within[file, function]:
                within[file, function].append(kind)
                frames.setdefault((file, function), (depth, Place(file, line)))
    large = [each for each, kinds in within.items() if _size(kinds) >= _size(repeated) * MOST_OF_THE_SAVED]
    if not large or program.recomputes:
        return None
    chosen = max(large, key=lambda each: frames[each][0])
    name, kinds = chosen[1].rpartition("<locals>.")[2], within[chosen]
    # One layer's values are still alive at a time, with their gradients, in place of the other temporaries.
    # Each layer's input is kept, and is taken to be its narrowest value.
    calls, saved = min(each.count for each in kinds), _size(kinds)
    inputs = calls * min(each.size for each in kinds if each.size >= kinds[0].size * LEAST_INPUT)
    others = _size([each for each in program.largest if each.role != "saved"])
    saving = saved - max(0, 2 * saved // calls - others) - inputs
    return Recomputable("" if name.startswith("<") else name, frames[chosen][1], calls, saving) if saving > 0 else None


def attention_scores(program: Program) -> int:
    """The bytes of temporaries that have an entry for each head and each pair of positions."""
    stacked = [each for each in program.largest if len(each.shape) > 3]
    return _size(
        [each for each in stacked if each.shape[-1] == each.shape[-2] >= LEAST_POSITIONS and not program.convolution]
    )


def _size(kinds: list[Temporaries]) -> int:
    return sum(each.size * each.count for each in kinds)
