"""Applies a plan within the job. Each lever has a module, whose `apply` is given one of the plan's changes.

A plan was asked for, so here a fault does stop the job: it must never run on without its plan, or with other results.
"""

from __future__ import annotations

import json
import os
from importlib import import_module

from ..internals.imports import when_imported
from .change import Change

# In the order in which they are applied. Of two on one module or optimizer, the first is the inner.
_AT_THE_START = ("flag", "trainer-option", "zero-stage", "generate-option", "quantize", "edit")
_WITH_PYTORCH = (
    *("precision", "offload-weights", "loss-in-pieces", "logits-on-demand"),
    *("offload-activations", "recompute", "batch-in-pieces"),
    *("accumulate", "lean-optimizer", "step-in-backward", "offload-optimizer", "8-bit-state"),
)
_WITH_JAX = ("donate", "memory-share")


def install() -> None:
    changes = [Change(number, settings) for number, settings in enumerate(json.loads(os.environ["WHYOOM_PLAN"]))]
    _apply(changes, _AT_THE_START)
    when_imported("torch", lambda torch: _apply_to_pytorch(changes))
    when_imported("jax", lambda jax: _apply(changes, _WITH_JAX, jax))


def _apply_to_pytorch(changes: list[Change]) -> None:
    from . import deadlines

    _apply(changes, _WITH_PYTORCH)
    deadlines.watch([change for change in changes if change.lever in (*_AT_THE_START, *_WITH_PYTORCH)])


def _apply(changes: list[Change], levers: tuple[str, ...], *framework: object) -> None:
    for lever in levers:
        for change in changes:
            if change.lever == lever:
                import_module("." + lever.replace("8", "eight").replace("-", "_"), __name__).apply(change, *framework)
