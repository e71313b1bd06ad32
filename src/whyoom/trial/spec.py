"""What a trial is to run, and how."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from whyoom.observe.supervisor.supervise import Options
from whyoom.record.events import VirtualCard
from whyoom.trial.sandbox.choice import Mechanism

SECONDS = 120.0


@dataclass(frozen=True)
class Spec:
    command: list[str]
    options: Options
    card: VirtualCard | None  # without one, the job has the machine's real cards
    mechanism: Mechanism = Mechanism.AUTO
    online: bool = False
    edits: Mapping[Path, bytes] = field(default_factory=dict)  # what the job finds in place of these files
    captured: bool = False  # its output goes to files, and not to the user
    compared: bool = False  # it is seeded and its losses are read, which makes it wait for its GPU
    lists_reads: bool = False  # the paths that it opens are noted
    bottomless: bool = False  # the card refuses nothing
    lean: bool = False  # each convolution gets its plan with the least workspace
    generates_at_most: str = ""  # `prompts=N` or `tokens=N`, in each call of Transformers' `generate`
    traced: bool = False  # where the card refuses nothing, the probe traces the job for `whyoom fit`
    all_ranks: bool = False  # none is left out, however many there are
    outer_ranks_only: bool = False  # under torchrun, only the first and the last run
    eager: bool = False  # `torch.compile` does nothing, so that the trace sees each module
    until_repeated: bool = False  # no duration was asked for, so it may end once its memory repeats
    skips_at: int | None = None  # the step at which an earlier trial had the job's trainer evaluate and save

    @property
    def may_end_early(self) -> bool:
        """Without a sandbox, a checkpoint that was brought forward might replace a real one."""
        is_open_ended = self.until_repeated and self.options.seconds is not None and self.options.steps is None
        return is_open_ended and self.card is not None and self.mechanism is not Mechanism.NONE


def default_seconds(card: VirtualCard | None) -> float:
    """Ranks that share cores need longer to get as far."""
    return 2 * SECONDS if card and card.count > len(os.sched_getaffinity(0)) else SECONDS
