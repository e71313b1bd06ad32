"""A process's looks, and each holder's history through them."""

from collections import defaultdict
from functools import cached_property

from msgspec.structs import replace

from whyoom.record.events import Holding, Look
from whyoom.record.reader import Events


class Looks(list[Look]):
    def __init__(self, events: Events, device: int | None) -> None:
        """They show only what is on `device`, or on the host."""
        for look in events.all(Look):
            self.append(replace(look, holdings=[holding for holding in look.holdings if holding.device == device]))

    def history(self, holding: Holding) -> list[tuple[Look, Holding]]:
        """The same holder in every look that found it."""
        return self._histories[key_of(holding)]

    def best_named(self, holding: Holding) -> Holding:
        """Under the plainest name that any look found for it: `self.outputs`, not a way through a library."""
        names = (each for _, each in self.history(holding))
        best = min(names, key=lambda each: (not each.users, each.holder.count("._"), each.holder.count(".")))
        return replace(holding, holder=best.holder, scope=best.scope, users=best.users, variable=best.variable)

    @cached_property
    def _histories(self) -> dict[tuple[str, ...], list[tuple[Look, Holding]]]:
        histories = defaultdict(list)
        for look in self:
            for holding in look.holdings:
                histories[key_of(holding)].append((look, holding))
        return histories


def key_of(holding: Holding) -> tuple[str, ...]:
    """Addresses are reused, so a collection must also keep its last name to count as the same."""
    if holding.identity:
        return holding.role, str(holding.identity), holding.name
    return holding.role, holding.scope, holding.holder
