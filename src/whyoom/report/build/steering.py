"""The lines at which a trial went by a placeholder, where a real run would go by its numbers."""

import os
import re

from whyoom.ledger.run import Run
from whyoom.ledger.sites import Place
from whyoom.libraries.paths import OF_THE_PROBE
from whyoom.record.events import Steered
from whyoom.record.terms import at_line
from whyoom.report.build.pools import where_of
from whyoom.report.model import Steering

MOST_LINES = 3
_INSTALLED_IN = re.compile(r".*(-packages|/lib/python3\.\d+)/")


def steered(run: Run, measured: Run) -> list[Steering]:
    """Each of the user's lines once for each way, those that decide by themselves first."""
    if run.serving:  # it reads only its tokens, and its sizes come from its settings
        return []
    found: dict[tuple[str, int, str], Steering] = {}
    for process in run.processes + (measured.processes if measured is not run else []):
        for event in process.events.all(Steered):
            place = process.sites.place(event.site)
            if place is None or (where := where_of(run, place)) is None:
                continue
            innermost = next(each for each in process.sites.stack(event.site) if OF_THE_PROBE not in each.file)
            if event.lost and not event.check:
                inside = None if innermost == place else _in_its_package(innermost)
                found[place.file, place.line, "lost"] = Steering(where, event.how, inside, lost=True)
            elif innermost == place:
                found[place.file, place.line, event.how] = Steering(where, event.how, None)
            elif not event.check:  # libraries check their inputs all the time, and a sound job passes
                found.setdefault(
                    (place.file, place.line, event.how), Steering(where, event.how, _in_its_package(innermost))
                )
    return sorted(found.values(), key=lambda each: (not each.lost, each.inside is not None))


def where_it_stood(run: Run) -> str:
    """As "at train.py:9, in torch/nn/init.py:120". Ranks may stand at different lines."""
    lines = []
    for users, innermost in run.stood[:MOST_LINES]:
        words = [f"at {at_line(os.path.basename(users.file), users.line)}"] if users else []
        if innermost != users:
            words.append(f"in {_in_its_package(innermost)}")
        lines.append(", ".join(words))
    return " and ".join(lines)


def _in_its_package(place: Place) -> str:
    return f"{_INSTALLED_IN.sub('', place.file)}:{place.line}"
