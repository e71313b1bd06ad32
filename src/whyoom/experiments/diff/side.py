"""One of the two runs, with what it ran with."""

from dataclasses import dataclass, field
from pathlib import Path

from whyoom.ledger.run import Run
from whyoom.record import reader
from whyoom.record.events import Framework, Launch, Setup
from whyoom.report.model import Report


@dataclass
class Side:
    report: Report
    run: Run | None
    launch: Launch | None = None  # a text, a snapshot and a profile have none
    packages: dict[str, str] = field(default_factory=dict)
    has_all_packages: bool = False  # and not just the frameworks
    settings: dict[str, str] | None = None

    @property
    def imported(self) -> str | None:
        return self.run.launch.imported if self.run else None

    @property
    def was_looked_into(self) -> bool:
        """Whether waste would have been found, had there been any."""
        if self.run is None:
            return self.launch is not None
        return bool(self.imported) or any(process.looks for process in self.run.processes)


def side_of(path: Path, report: Report, run: Run | None) -> Side:
    """Where processes disagree, the one that runs the model counts, and not its launcher or a helper."""
    if report.command is None or report.reading:
        return Side(report, run)
    recording = reader.read(reader.runs_in(path)[-1], only=(Setup, Framework))
    launch, main = recording.launch, run.focus.main if run and run.focus else None
    side = Side(report, run, launch, settings=None if launch.watched else launch.settings)
    for events in sorted(recording.images, key=lambda each: (bool(main and each.pid == main.process.pid), each.image)):
        side.packages |= {each.name: each.version for each in events.all(Framework) if each.version[:1].isdigit()}
        for setup in events.all(Setup):
            side.packages |= {"python": setup.python, **setup.packages}
            side.has_all_packages, side.settings = True, setup.settings
    return side
