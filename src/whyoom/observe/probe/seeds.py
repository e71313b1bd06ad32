"""Only in the trials of `whyoom fix`: starts the job's random generators alike, so that two runs can be compared.

Each is seeded when it is imported, so a seed of the job's own takes over.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .context import Context


def rank() -> int:
    """As the launcher gives it, which is before any process group exists."""
    text = os.environ.get("RANK") or os.environ.get("LOCAL_RANK") or "0"
    return int(text) if text.isdecimal() else 0


def sow(context: Context) -> None:
    seed = rank()  # unseeded ranks draw different numbers, and so do these
    context.when_imported("random", lambda: sys.modules["random"].seed(seed))
    context.when_imported("numpy.random", lambda: _seed_numpy(seed))
    context.when_imported("torch.random", lambda: sys.modules["torch.random"].default_generator.manual_seed(seed))
    context.when_imported("torch.cuda", lambda: sys.modules["torch.cuda"].manual_seed_all(seed))


def _seed_numpy(seed: int) -> None:
    sys.modules["numpy.random"].seed(seed)
    generators, random = sys.modules.get("numpy.random.bit_generator"), sys.modules.get("random")
    if generators and random:  # `default_rng()` takes its entropy from there
        vars(generators)["randbits"] = random.Random(seed).getrandbits
