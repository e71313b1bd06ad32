"""Only in a trial on a virtual card: tells the supervisor once going on would show nothing new.

That needs two things. The job's memory has repeated for a while (`rhythm`), and nothing that the job has yet to do can
come within the trial's time (`loops`, `conditions`). A trainer is first made to evaluate and save (`skipping`).
Whatever is not understood counts against stopping, so the trial then takes all of its time.
"""

from __future__ import annotations

import os

from ....record.terms import SKIP_AT, UNTIL
from . import lightning, transformers
from .skipping import Skipping
from .watch import Watch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..frameworks.base import Parts


def install(probe: Parts) -> None:
    watch = probe.progress.listener = Watch(probe, float(os.environ[UNTIL]))
    skipping = Skipping(probe, watch, int(os.environ.get(SKIP_AT, "0")))
    transformers.follow(skipping)
    lightning.follow(skipping)
