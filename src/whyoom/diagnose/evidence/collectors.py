"""Whether a library collects a pile of outputs on the user's behalf, and its own ways not to.

A library is known by the file of the statement that stores into the holder, or that joins what it holds.
"""

from collections.abc import Iterator
from itertools import dropwhile, takewhile

from whyoom.diagnose.change import Change
from whyoom.diagnose.evidence.culprits import is_users_own
from whyoom.diagnose.finding import Figures
from whyoom.ledger.claims import Held
from whyoom.ledger.process import Process
from whyoom.ledger.settings import settings_of
from whyoom.ledger.sites import Place
from whyoom.libraries.known import LIBRARIES
from whyoom.libraries.library import Collector
from whyoom.libraries.torch import LAYERS
from whyoom.record.events import Holding

_COLLECTORS = [library.collector for library in LIBRARIES if library.collector]
MOST_JOINED = 2  # passes whose arrays a library has as it joins: the result so far, and the one before


def collector_of(held: Held, sightings: list[Holding]) -> Collector | None:
    """`sightings` are the same pile in every look, under whatever name."""
    own = [store for store in held.holding.stores if store.verb != "binds"]
    if own and all(map(is_users_own, own)):
        return None
    files = {store.file for holding in sightings for store in holding.stores if store.verb != "binds"}
    storing = [each for each in _COLLECTORS if any(_owns(each, file) for file in files)]
    if not storing and len({block.tick for block in held.blocks}) > MOST_JOINED:
        return None  # the results of several evaluations, which something else keeps
    joining = (each for each in _COLLECTORS if each.joins_each_batch and has_made(each, held.process, held.site))
    return storing[0] if storing else next((each for each in joining if callers(each, held)), None)


def has_made(collector: Collector, process: Process, site: int) -> bool:
    """Whether it allocated this itself, and not by calling the model or the user's code."""
    users = process.sites.place(site)
    inside = takewhile(lambda place: place != users and LAYERS not in place.file, process.sites.stack(site))
    return any(_owns(collector, place.file) for place in inside)


def callers(collector: Collector, held: Held) -> list[Place]:
    """The stack from its loop out to the user's call, which comes last."""
    if collector.loop is None:
        return []
    (file, function), process, holding = collector.loop, held.process, held.holding
    feeding = [each.site for each in process.passes if holding.first_tick <= each.tick <= holding.last_tick]
    for site in (held.site, *feeding):
        stack, users = process.sites.stack(site), set(process.sites.places(site))
        loop = list(dropwhile(lambda place: file not in place.file or place.function != function, stack))
        if call := next((depth for depth, place in enumerate(loop) if place in users), None):
            return loop[: call + 1]
    return []


def options(collector: Collector, held: Held, fits_the_host: bool) -> Iterator[Change]:
    """Without those that are on already."""
    within = {place.function for place in callers(collector, held)[:-1]}
    settings = settings_of(held.process, collector.settings)
    values = settings.values if settings else {}
    for option in collector.options:
        if option.not_within in within or values.get(option.name):
            continue
        if option.moves_to_the_host and not (held.process.on_device and fits_the_host):
            continue
        if option.only_with and not values.get(option.only_with):
            continue
        stored_in = option.only_if_stored_in
        if not stored_in or any(store.file.endswith(stored_in) for store in held.holding.stores):
            figures = Figures(advice=option.advice, settings=settings, value=option.value)
            yield Change("library-option", (option.name,), figures=figures)


def _owns(collector: Collector, file: str) -> bool:
    return any(part in file for part in collector.files)
