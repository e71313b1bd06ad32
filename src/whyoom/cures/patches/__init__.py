"""One file for each lever that a small edit pulls. A rule offers patches, the best first, and a trial judges them."""

from collections.abc import Callable, Iterator

from whyoom.cures.patches import (
    checkpoint_copy,
    eval_with_grad,
    graph_retained,
    phase_leftovers,
    view_pins_storage,
)
from whyoom.cures.patches.source import Patch, Request

RULES: dict[str, Callable[[Request], Iterator[Patch]]] = {
    "detach": graph_retained.patches,
    "no-grad": eval_with_grad.patches,
    "drop-checkpoint": checkpoint_copy.patches,
    "copy-views": view_pins_storage.patches,
    "release": phase_leftovers.patches,
    "clear-gradients": phase_leftovers.patches,
}
