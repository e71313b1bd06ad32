"""A notebook keeps the results of earlier cells, and the variables of its last error.

IPython stores each cell's result in `Out` and `_`, so `del` on your own name frees nothing. It also keeps the last
traceback for the debugger, with every frame's variables. After running out of memory, that is all that the failed
step had, and the next try has less room than the first.

Evidence: No variable of yours reaches the arrays, and `Out`, `_` or the last traceback does.

Cure: `%xdel _3` or `%reset -f out`; for the traceback, raise a small error and collect.
"""

from collections import Counter
from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Holder, Shows
from whyoom.ledger.claims import Held
from whyoom.record.terms import LAST_TRACEBACK, NOTEBOOK

LEAST_LISTED = 0.03
CAUSE = Cause(__name__, "waste", [Change("let-go")])


@CAUSE.given(Shows.HOLDERS)
def find(evidence: Evidence) -> Iterator[Finding]:
    kept = [held for held in evidence.held if held.holding.scope == NOTEBOOK and held.size]
    failed = [held for held in kept if held.holding.holder.startswith(LAST_TRACEBACK)]
    if failed:
        yield _finding(failed, "traceback")
    if results := [held for held in kept if held not in failed]:
        yield _finding(results, "")


def _finding(kept: list[Held], form: str) -> Finding:
    sizes: Counter[str] = Counter()
    for held in kept:
        sizes[held.holding.path if held.holding.traceback else held.holding.holder] += held.size
    large = [(name, size) for name, size in sizes.most_common() if size >= sizes.total() * LEAST_LISTED]
    large = large or sizes.most_common()
    change = Change("let-go", tuple(name for name, _ in large))
    return Finding(
        sizes.total(), Figures(sizes=large), [change], form, holder=Holder(kept[0].holding.holder), explains=kept
    )
