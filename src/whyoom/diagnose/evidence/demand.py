"""What a job that ran out on a GPU asks for, split into what the batch drives and what it does not."""

from collections import Counter
from dataclasses import dataclass

from whyoom.diagnose.change import Change, Outlook
from whyoom.diagnose.evidence.pool import Evidence
from whyoom.diagnose.finding import Figures
from whyoom.ledger.claims import OWNERS
from whyoom.ledger.gpu import Refused
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.moment import Part
from whyoom.record.events import Block, Pass
from whyoom.record.terms import LOAD, OPTIMIZER

USABLE = 0.94  # of a card; the rest is lost between an allocator's blocks
OWN_FAULT = 0.8  # a job that asks for less of the card than this ran out for some other reason
MOSTLY_WASTE, PADDING = 0.25, 32
_ROLES = {role: OWNERS[role] for role in ("parameter", "gradient", "optimizer")}
_OF_THE_BATCH = ("activations", "temporaries", "inputs", "kv_cache")


@dataclass
class Demand:
    refused: Refused
    process: GpuProcess
    part: Part
    whole: bool  # whether it was measured to its true peak; otherwise it is what there was at the failure
    room: int  # what can be allocated on the card
    charged: int = 0  # all that the card then had, with the allocator's cache and the context

    def __post_init__(self) -> None:
        blocks, owner_of = self.part.layout.blocks, self.part.owner_of
        self.pending = [] if self.whole else [self.refused.request]
        self.weights = [block for block in blocks if owner_of[block.serial] == "parameters"]
        # Autocast's copies and an optimizer's temporaries have the shapes of weights, whatever the batch.
        # Under ZeRO or FSDP they are flat, as the optimizer's state is.
        flat = [block for block in blocks if owner_of[block.serial] == "optimizer" and len(block.shape or ()) == 1]
        self.state_shapes = {block.shape for block in self.weights + flat if block.shape}
        shapes = {tuple(sorted(shape)) for shape in self.state_shapes}
        working = [block for block in blocks if owner_of[block.serial] in _OF_THE_BATCH] + self.pending
        self.of_the_batch = [
            block
            for block in working
            if block.stage not in (LOAD, OPTIMIZER) and tuple(sorted(block.shape or ())) not in shapes
        ]
        self.batch_bytes = size_of(self.of_the_batch)
        self.total = self.part.live + size_of(self.pending)

    def option(self, lever: str, saving: int, **figures: object) -> Change:
        outlook: Outlook = "close"
        if not self.whole:
            outlook = "partial"
        elif self.total - saving <= self.room:
            outlook = "enough"
        elif self.total - saving > self.room / USABLE:
            outlook = "not_enough"
        return Change(lever, figures=Figures(**figures), saves=saving, outlook=outlook)

    def adding_up(self, size: int) -> Figures:
        """How a finding's `size` comes to the need in the headline."""
        overhead = self.charged - max(self.total, size)
        return Figures(rest=max(0, self.total - size), overhead=overhead, total=self.charged)

    def saving(self, in_the_pass: int, in_the_update: int) -> int:
        """What comes off the peak, if so much comes off each part of a step. The other part may then be the peak."""
        counts = self.process.counts
        pass_top = max((each.pass_top for each in counts), default=0)
        update_top = max((each.optimizer_top for each in counts), default=0)
        if self.part.layout.stage == OPTIMIZER:
            update_top = self.total
        else:
            pass_top = self.total
        return max(0, self.total - max(pass_top - in_the_pass, update_top - in_the_update))

    @property
    def current(self) -> Pass | None:
        return self.part.current

    @property
    def trains(self) -> bool:
        """Or may have been about to: it ran out before it called a model."""
        passes = [each for each in self.process.passes if each.tick]
        return not passes or any(each.graph or each.backward for each in passes)

    @property
    def batch(self) -> int:
        """The input's first dimension, unless attention shows that to be the sequence."""
        shape = (self.current.input_shape if self.current else None) or (0,)

        def has_scores(batch: int, length: int) -> bool:
            """Scores and their row sums run from the batch, over the heads, to the length, which may be padded."""
            shapes = (block.shape for block in self.of_the_batch if block.shape and len(block.shape) > 2)
            return any(each[0] == batch and each[1] != length and 0 <= each[-1] - length < PADDING for each in shapes)

        return (
            shape[1] if len(shape) > 1 and has_scores(shape[1], shape[0]) and not has_scores(*shape[:2]) else shape[0]
        )

    def is_quadratic(self, shape: tuple[int, ...] | None) -> bool:
        """Whether it has an entry for every pair of samples."""
        return self.batch > 1 and (shape or ())[:2] == (self.batch, self.batch)

    @property
    def state(self) -> Counter[str]:
        """Parameters, gradients and optimizer state, each at its largest: they need not all be alive at the peak."""
        most = Counter({owner: self.part.owners[owner] for owner in _ROLES.values()})
        for look in self.process.looks:
            most |= Counter(
                {owner: sum(each.size for each in look.holdings if each.role == role) for role, owner in _ROLES.items()}
            )
        return most

    @property
    def fixed(self) -> int:
        """What the smallest batch would need with gradients accumulated."""
        absent = self.state.total() - sum(self.part.owners[owner] for owner in _ROLES.values())
        return self.total - self.batch_bytes + absent

    @property
    def in_update(self) -> int:
        """The most that was allocated within an optimizer's step, without what the batch had left behind."""
        top = max((counts.optimizer_top for counts in self.process.counts), default=0)
        if self.part.layout.stage == OPTIMIZER:
            return self.total - self.batch_bytes
        outputs = [
            sum(each.size for each in look.holdings if each.role in ("array", "input", "saved") and each.first_tick)
            for look in self.process.looks
            if look.stage >= OPTIMIZER
        ]
        return max(0, top - max(outputs, default=0))


def demand_of(evidence: Evidence) -> Demand | None:
    """None unless the job's own, honest need is what overflowed the card."""
    refused, moment, need = evidence.refused, evidence.moment, evidence.run.whole_need
    if refused is None or refused.capacity is None or evidence.wasted > refused.state.allocated * MOSTLY_WASTE:
        return None
    if evidence.run.card_failed:  # the job may have taken another path for that
        return None
    if refused.process.is_of_xla:  # whose programs tell more than its blocks
        return None
    siblings = sum(part.owners.total() for part in moment.parts if part.process is not refused.process)
    room = int(
        (refused.capacity - moment.ledger.get("context", 0) - moment.ledger.get("other_frameworks", 0) - siblings)
        * USABLE
    )
    if room <= 0:  # the card was full without it
        return None
    peak = next((gpu.peak for gpu in need.gpus if gpu.name == moment.pool), None) if need else None
    whole = peak.main if peak else None
    part = next(part for part in moment.parts if part.process is refused.process)
    if peak and whole and isinstance(whole.process, GpuProcess) and whole.live >= part.live + refused.request.size:
        demand = Demand(refused, whole.process, whole, True, room, peak.total)
    else:
        demand = Demand(refused, refused.process, part, False, room)
    return demand if demand.total - evidence.wasted > room * (1 if demand.whole else OWN_FAULT) else None


def size_of(blocks: list[Block]) -> int:
    return sum(block.size for block in blocks)


def in_float32(blocks: list[Block]) -> int:
    return sum(block.size for block in blocks if block.dtype == "float32")
