"""Which rank of a distributed job this process is."""

from __future__ import annotations

import os
import sys


def identity(may_be_a_worker: bool) -> dict[str, object] | None:
    """A process group knows best. The environment is known sooner, but a worker inherits it."""
    world = getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_world", None)
    group = getattr(world, "default_pg", None)
    if group is not None:
        return {"type": "rank", "rank": group.rank(), "world": group.size()}
    rank, size = os.environ.get("RANK", ""), os.environ.get("WORLD_SIZE", "")
    if rank.isdecimal() and size.isdecimal() and not may_be_a_worker:
        return {"type": "rank", "rank": int(rank), "world": int(size), "meeting": _meeting()}
    return None


def _meeting() -> str:
    return " ".join([os.environ.get(name, "") for name in ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID")])
