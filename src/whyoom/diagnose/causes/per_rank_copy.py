"""Every rank loads the whole data set, or builds the whole model, in the host's memory.

Eight ranks need eight times the room, though each uses an eighth of the data, or keeps its weights on a GPU.

Evidence: Several processes hold data sets with equal checksums, or equal weights on the host that later go to GPUs.

Cure: Map the data from a file; build the model on its card, or on the meta device.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence
from whyoom.diagnose.evidence.culprits import kept_by
from whyoom.diagnose.evidence.samples import Data, data_sets
from whyoom.ledger.moment import Part
from whyoom.ledger.sites import Place
from whyoom.libraries.torch import LAYERS
from whyoom.record.messages import Certainty
from whyoom.record.terms import MALLOC

ALIKE = 0.5  # ranks do not load in step, so one may be this far behind another
CAUSE = Cause(__name__, "waste", [Change("share-the-data")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    workers = {pid for loader in evidence.loaders() for pid in loader.pids}
    ranks = [part for part in evidence.moment.parts if part.process.pid not in workers]
    if evidence.gpu is None and len(ranks) > 1:
        yield from _of_data(evidence, ranks)
        yield from _of_weights(evidence, ranks)


def _of_data(evidence: Evidence, ranks: list[Part]) -> Iterator[Finding]:
    """Shards are of one size too, but not of one content."""
    alike: dict[tuple[str, int], list[Data]] = defaultdict(list)
    for data in (data for part in ranks for data in data_sets(evidence, part) if data.loaded.digest):
        alike[data.held.holding.holder, data.loaded.digest].append(data)
    for first, *others in alike.values():
        if others:
            figures = Figures(ranks=len(others) + 1, samples=first.samples, size=first.held.size)
            finding = kept_by(first.held, sum(each.held.size for each in others), figures)
            yield replace(finding, explains=[each.held for each in (first, *others)])


def _of_weights(evidence: Evidence, ranks: list[Part]) -> Iterator[Finding]:
    """Without a GPU each rank needs its own. A job that ran out while it loaded has not shown where they would go."""
    on_gpus = {process.pid for gpu in evidence.run.gpus for process in gpu.processes}
    loading = [part for part in ranks if not part.layout.tick and (part.process.pid in on_gpus or evidence.failed)]
    weights = sorted((_weights_by_line(part) for part in loading), key=lambda lines: -lines.total())
    sizes = [lines.total() for lines in weights if lines.total() > weights[0].total() * ALIKE]
    if len(sizes) > 1:
        figures, where = Figures(ranks=len(sizes), size=sizes[0]), weights[0].most_common(1)[0][0]
        certainty: Certainty = "measured" if on_gpus else "likely"
        yield Finding(sum(sizes), figures, [Change("build-on-the-card")], "weights", where, certainty=certainty)


def _weights_by_line(part: Part) -> Counter[Place | None]:
    """A model that is still being built has no name yet, but its layers' constructors are on the stack."""
    lines: Counter[Place | None] = Counter()
    for block in (block for block in part.layout.blocks if block.kind == MALLOC):
        by_a_layer = any(LAYERS in place.file for place in part.process.sites.stack(block.site)[:2])
        if by_a_layer or part.owner_of.get(block.serial) == "parameters":
            lines[part.process.sites.place(block.site)] += block.resident
    return lines


@CAUSE.given(Shows.HOST_MESSAGE)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    message, context = evidence.message, evidence.context
    if message.trait == "commit" and context.says("spawn", "multiprocessing", "DataLoader"):
        certainty: Certainty = "likely" if message.speaker == "Windows" else "possible"
        yield Finding(None, changes=[Change("larger-paging-file")], form="commit", certainty=certainty)
    elif message.speaker == "Ray" and not context.tasks and evidence.is_the_victim_small:
        yield Finding(None, changes=[Change("fewer-tasks")], form="ray", certainty="possible")
