"""The line to change, for a holder."""

from whyoom.diagnose.finding import Figures, Finding, Holder
from whyoom.ledger.claims import Held
from whyoom.ledger.process import Process
from whyoom.ledger.sites import Place
from whyoom.libraries.paths import is_users
from whyoom.record.events import Store


def kept_by(held: Held, size: int, figures: Figures) -> Finding:
    """Waste that one holder keeps, at the line that fills it."""
    return Finding(size, figures, where=filling_line(held), holder=Holder.of(held.holding), explains=[held])


def filling_line(held: Held) -> Place | None:
    """The statement that adds to a holder, or else the one that made what it holds."""
    stores = [store for _, holding in held.history for store in holding.stores]
    return choose(stores, ("fills", "updates", "binds"), held.process, _lines_of(held)) or held.origin


def binding_line(held: Held) -> Place | None:
    """The statement that gave a holder its present value."""
    lines = _lines_of(held)
    return choose(
        [store for store in held.holding.stores if (store.file, store.line) in lines],
        ("binds", "updates"),
        held.process,
        lines,
    ) or filling_line(held)


def choose(
    stores: list[Store], verbs: tuple[str, ...], process: Process, allocating: dict[tuple[str, int], int]
) -> Place | None:
    """Among several candidates, one that was seen to run or to allocate. It never guesses."""
    own = list(filter(is_users_own, stores))
    for verb in verbs:
        lines = list(dict.fromkeys((store.file, store.line) for store in own if store.verb == verb))
        if len(lines) > 1:
            lines = [line for line in lines if line in process.traced] or [line for line in lines if line in allocating]
            return Place(*max(lines, key=lambda line: allocating.get(line, 0))) if lines else None
        if lines:
            return Place(*lines[0])
    return None


def is_users_own(store: Store) -> bool:
    """A library's statement tells who keeps the memory, but is not the line to change."""
    return is_users(store.file)


def _lines_of(held: Held) -> dict[tuple[str, int], int]:
    return held.process.sites.lines_behind(held.blocks)
