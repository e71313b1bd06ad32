"""The whole data set is decoded, widened or copied before the first step.

An image in float32 takes four times what it does in bytes. A small data set in memory is no fault, so this is
reported only when it makes up much of the peak.

Evidence: Arrays with one entry for each sample are there before the first step and never change. A few pages of them
show whether a narrower type would hold their values.

Cure: Keep the narrow type and convert each batch, or map the data from a file.
"""

import re
from collections.abc import Iterator
from math import prod

from whyoom.base.units import MIB
from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Holder, Shows
from whyoom.diagnose.evidence.culprits import filling_line
from whyoom.diagnose.evidence.samples import Data, data_sets
from whyoom.ledger.moment import Part

# Of the peak. To read from disk costs speed, so it must save more than a narrower type must.
LEAST_SIZE, LEAST_SHARE, LEAST_SHARE_IF_FREE = 256 * MIB, 0.5, 0.25
MOST_COPIES = 2  # that making it can account for
CAUSE = Cause(__name__, "waste", [Change("map-the-data")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    if evidence.gpu and not evidence.failed:
        return  # it was put there for speed, and there was room
    for part in evidence.moment.parts:
        sets = data_sets(evidence, part)
        if not sets or _turns_out_to_be_a_model(evidence, sets[0]):
            continue
        largest, own = sets[0], part.owners.total()
        copies = _while_loading(part, largest, evidence.wasted)
        size, spare = sum(each.held.size for each in sets) + copies, sum(_spare(part, each) for each in sets) + copies
        least = 0 if evidence.failed else LEAST_SIZE
        is_wide = _spare(part, largest) > 0 and spare >= max(least, own * LEAST_SHARE_IF_FREE)
        if not is_wide and size < max(least, own * (LEAST_SHARE_IF_FREE if evidence.failed else LEAST_SHARE)):
            continue
        held, narrow = largest.held, _narrow(part, largest) if is_wide else 0
        lever = "keep-on-the-host" if evidence.gpu else "map-the-data"
        yield Finding(
            spare if is_wide else size,
            Figures(
                samples=largest.samples,
                dtype=held.holding.dtype,
                shape=held.holding.shape,
                narrow=narrow,
                copies=copies,
            ),
            [Change("narrow-type" if is_wide else lever)],
            where=filling_line(held) or part.process.sites.place(next(iter(held.holding.sites), 0)),
            holder=Holder.of(held.holding),
            certainty="likely",
            explains=[each.held for each in sets],
        )


def _turns_out_to_be_a_model(evidence: Evidence, data: Data) -> bool:
    """Before the first step, JAX's weights are arrays like any other. The run on a larger card got further."""
    need = evidence.run.whole_need if evidence.gpu else None
    ledgers = [gpu.peak.ledger for gpu in need.gpus if gpu.name == evidence.moment.pool] if need else []
    return any(ledger.get("held", 0) + ledger.get("inputs", 0) < data.held.size / 2 for ledger in ledgers)


def _narrow(part: Part, data: Data) -> int:
    """The bytes that an element needs: by a sample of its values, or as the model takes float64 in float32."""
    widths = {
        each.input_bytes // prod(each.input_shape)
        for each in part.process.passes
        if each.input_bytes and each.input_shape and all(each.input_shape)
    }
    return min(4, data.loaded.narrow or 4) if data.loaded.dtype == "float64" and widths == {4} else data.loaded.narrow


def _spare(part: Part, data: Data) -> int:
    bits = re.search(r"\d+$", data.loaded.dtype)
    width, narrow = int(bits[0]) // 8 if bits else 0, _narrow(part, data)
    return data.held.size * (width - narrow) // width if 0 < narrow < width else 0


def _while_loading(part: Part, data: Data, explained: int) -> int:
    """How far the originals and the intermediate results took the peak above that of training."""
    later = max((each.top for each in part.process.passes if each.tick), default=0)
    if part.layout.tick or not later:
        return 0
    return max(0, min(part.live - later - explained, data.held.size * MOST_COPIES))
