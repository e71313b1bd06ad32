"""The dictionary that a checkpoint was loaded into stays alive.

`load_state_dict` copies from it, so afterwards it is a second copy of the weights, and of whatever
else was saved with them.

Evidence: Arrays read or mapped from a file, some shaped like the parameters, outlive loading and belong to neither
model nor optimizer. The job does not go on reading them.

Cure: `del` it.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Holder, Shows
from whyoom.diagnose.evidence.culprits import binding_line
from whyoom.ledger.claims import Held
from whyoom.ledger.sites import Place
from whyoom.libraries.known import LIBRARIES

_LOADERS = [file for library in LIBRARIES for file in library.loads_files_in]
LEAST_MAPPED = 0.9  # of a holder, for it to be a file that was mapped and not read
CAUSE = Cause(__name__, "waste", [Change("load-to-the-host")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    for part in evidence.moment.parts:
        groups = defaultdict(list)
        for held in evidence.held_in(part):
            if held.holding.role == "array" and held.holding.anchor:
                groups[held.holding.scope, _anchor(held)].append(held)
        for (scope, name), group in groups.items():
            loaded = [held for held in group if held.carried and (_was_read(held) or _is_mapped(evidence, held))]
            # A data set may be loaded the same way, but has nothing shaped like the model's weights.
            twins = sum(held.holding.twins for held in group)
            if not (loaded and twins and _outlived_loading(loaded[0])):
                continue
            if any(map(_is_rewritten, loaded)):  # as an average of the weights is
                continue
            if any(map(_is_still_read, loaded)):  # as the anchor of a penalty is
                continue
            born = max((block.tick for held in loaded for block in held.blocks), default=0)
            size = sum(held.carried for held in loaded)
            yield Finding(
                evidence.saving(part, size, lambda each, born=born: each.tick <= born),  # type: ignore[misc]
                Figures(was_read=_was_read(loaded[0]), twins=twins, is_derived=_is_derived(loaded[0])),
                [Change("drop-checkpoint", (name,))],
                where=loaded[0].origin or binding_line(loaded[0]),
                holder=Holder(name, scope, variable=loaded[0].holding.variable),
                certainty="likely",  # a read is seen only by name, and only for a while
                explains=loaded,
            )


def _anchor(held: Held) -> str:
    """The name to delete, as the look that named the holder best had it."""
    return next((each for _, each in held.history if each.holder == held.holding.holder), held.holding).anchor


def _was_read(held: Held) -> bool:
    """A deep copy of the weights is made by much the same code as a load, but not beneath a loader."""
    users = held.origin
    inside = takewhile(lambda place: place != users, held.process.sites.stack(held.site))
    return any(loader in place.file for place in inside for loader in _LOADERS)


def _is_mapped(evidence: Evidence, held: Held) -> bool:
    """As by safetensors, or `mmap=True`. Shared memory is mapped too, and a data set has arrays of other shapes."""
    holding = held.holding
    in_a_file = min(holding.mapped, evidence.moment.data_files) >= held.size * LEAST_MAPPED
    return in_a_file and holding.users and holding.length is not None and holding.twins * 2 > holding.arrays


def _is_rewritten(held: Held) -> bool:
    return len({each.digest for look, each in held.history if look.tick and each.digest}) > 1


def _is_still_read(held: Held) -> bool:
    """By a line that was seen to run once training had begun, or by one that stands after the call of the model."""
    process = held.process
    reads = {Place(*read) for _, holding in held.history for read in holding.read_at}
    running = [place for each in process.passes[-1:] for place in process.sites.places(each.site)]
    bindings = [store for store in held.holding.stores if store.verb == "binds"]
    for read in reads:
        now = next((at for at in running if (at.file, at.function) == (read.file, read.function)), None)
        if now and any(store.file == now.file and now.line < store.line <= read.line for store in bindings):
            continue  # by then the name is the next checkpoint's
        if read[:2] in process.traced or (now and read.line > now.line):
            return True
    return False


def _is_derived(held: Held) -> bool:
    """Whether it was bound elsewhere than at the load, as a dictionary with renamed keys is."""
    lines = {(store.file, store.line) for store in held.holding.stores}
    return bool(lines and held.blocks) and not lines & held.process.sites.lines_behind(held.blocks).keys()


def _outlived_loading(held: Held) -> bool:
    return any(look.tick > holding.last_tick for look, holding in held.history)
