"""What each remedy did."""

from collections.abc import Iterator

from whyoom.base.units import format_size
from whyoom.ledger.process import Process
from whyoom.ledger.run import Run
from whyoom.observe.remedies import REMEDIES, parameters_of
from whyoom.record.events import Remedied
from whyoom.report.model import Remedy


def remedies(run: Run) -> Iterator[Remedy]:
    for name in filter(REMEDIES.__contains__, run.launch.remedies):
        given, known = run.launch.remedy_parameters.get(name, {}), REMEDIES[name]
        tallies = [tally for process in run.processes if (tally := _last_tally(process, name))]
        count = 1 if known.settings else sum(each.count for each in tallies)  # it acted by being in the environment
        did = known.did.format(
            **parameters_of(name, given),
            count=f"{count:,}",
            times="once" if count == 1 else f"{count:,} times",
            size=format_size(sum(each.size for each in tallies)),
            seconds=f"{sum(each.seconds for each in tallies):.2f} s",
        )
        if overridden := ", ".join(dict.fromkeys(each.change for each in tallies if each.change)):
            did += f", overriding {overridden}"
        yield Remedy(name, count, f"{name} {did if count else f'did nothing: it saw no sign of {known.needs}'}.", given)


def _last_tally(process: Process, name: str) -> Remedied | None:
    tallies = (each for each in process.events.all(Remedied) if each.name == name)
    return max(tallies, key=lambda each: each.count, default=None)
