"""For each lever: where the trace shows it to be valid, and what it would save and cost there.

The probe has a module of the same name that applies it, and that checks again while the job runs.
"""

from dataclasses import replace

from whyoom.cures.estimate.course import Course
from whyoom.cures.estimate.move import Move, merged
from whyoom.cures.levers import (
    batch_in_pieces,
    eight_bit_state,
    lean_optimizer,
    loss_in_pieces,
    offload_activations,
    offload_optimizer,
    offload_weights,
    recompute,
    step_in_backward,
)

_LEVERS = (
    *(lean_optimizer, step_in_backward, loss_in_pieces, batch_in_pieces, recompute),
    *(eight_bit_state, offload_optimizer, offload_weights, offload_activations),
)


def moves_for(course: Course) -> list[Move]:
    return [replace(move, spans=merged(move.spans)) for lever in _LEVERS for move in lever.moves(course)]
