"""Which holders are data sets."""

from math import prod
from typing import NamedTuple

from whyoom.diagnose.evidence.pool import Evidence
from whyoom.ledger.claims import Held
from whyoom.ledger.looks import key_of
from whyoom.ledger.moment import Part
from whyoom.record.events import Holding

LEAST_SAMPLES, LEAST_BATCHES = 64, 8


class Data(NamedTuple):
    held: Held
    samples: int
    loaded: Holding  # as the look that saw most of it found it


def data_sets(evidence: Evidence, part: Part) -> list[Data]:
    """Many samples that were there before the first step and, unlike a replay buffer, have not changed since."""
    found, has_begun = [], any(each.tick for each in part.process.passes)
    for held in sorted(_candidates(evidence, part), key=lambda held: -held.size):
        holding, history = held.holding, held.history
        if holding.role != "array" or holding.bound or holding.compiled or not holding.shape or holding.mapped:
            continue
        in_use = [each for look, each in history if look.tick] if has_begun else [history[-1][1]]
        if (
            not in_use
            or any(each.blank or each.last_tick for each in in_use)
            or len({each.digest for each in in_use} - {0}) > 1
        ):
            continue
        whole = max(in_use, key=lambda each: (each.digest > 0, each.arrays))
        is_list = whole.arrays >= LEAST_SAMPLES
        samples, shape = (whole.arrays, holding.shape) if is_list else (holding.shape[0], holding.shape[1:])
        in_dataset = any(each.in_dataset for _, each in history)
        # A checkpoint is many arrays too, and a table of embeddings many rows.
        was_loading = evidence.failed and not has_begun and is_list and whole.users and whole.type == "list"
        is_data = in_dataset or was_loading or _feeds(part, samples, shape)
        if samples >= LEAST_SAMPLES and is_data and (is_list or not whole.twins):
            found.append(Data(held, samples, whole))
    return found


def _candidates(evidence: Evidence, part: Part) -> list[Held]:
    """At a peak in loading, the data set may be half made. It then counts as the first pass found it."""
    process = part.process
    first = next((look for look in process.looks if look.tick), None)
    if part.layout.tick or first is None:
        return evidence.held_in(part)
    present = {key_of(held.holding): held for held in part.held}
    found = []
    for holding in first.holdings:
        held = present.get(key_of(holding))
        if held is None or held.size < holding.size / 2:
            found.append(Held(process, process.looks.best_named(holding), held.blocks if held else [], holding.size))
        elif held in evidence.held:
            found.append(held)
    return found


def _feeds(part: Part, samples: int, shape: tuple[int, ...]) -> bool:
    batches = {each.input_shape for each in part.process.passes if each.input_shape and len(each.input_shape) > 1}
    return any(prod(batch[1:]) == prod(shape) and samples >= batch[0] * LEAST_BATCHES for batch in batches)
