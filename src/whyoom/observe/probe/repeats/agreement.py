"""Lets the ranks of a job settle on one step, without any waiting for another and without the job's collectives."""

from __future__ import annotations

import fcntl
import json
import os

from ..guards.weights import FOLDER


def is_agreed(rank: int, ranks: int, step: int, is_ready: bool) -> bool:
    """Every rank asks after each step. Once all are ready, it is true for the first step that none has yet asked of."""
    if ranks == 1:
        return is_ready
    path = os.path.join(os.environ[FOLDER], f"agreement-{os.environ.get('MASTER_PORT', '')}")
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        text = file.read()
        state = json.loads(text or '{"ranks": {}, "step": 0}')
        if not state["step"]:
            state["ranks"][str(rank)] = [step, is_ready]
            if len(state["ranks"]) == ranks and all(ready for _, ready in state["ranks"].values()):
                state["step"] = max([reached for reached, _ in state["ranks"].values()]) + 1
            file.seek(0)
            file.write(json.dumps(state).ljust(len(text)))  # truncating would wait for the disk
    return bool(state["step"] == step)
