"""One process of a run: its sites, passes, looks and layouts."""

from whyoom.ledger.looks import Looks
from whyoom.ledger.passes import Passes
from whyoom.ledger.sites import Place, Sites
from whyoom.record.events import Exit, Finalized, Framework, Layout, Loader, Phase, Rank, Traced
from whyoom.record.reader import Events
from whyoom.record.shows import Shows

RISEN_SINCE = 1.05  # since the layout before; an exit by itself raises the peak by less


class Process:
    def __init__(
        self, events: Events, surveys: list[Layout], libraries: tuple[str, ...], shows: Shows, device: int | None = None
    ) -> None:
        """`surveys` are the supervisor's layouts of it. With `device`, it is the process as that GPU sees it."""
        self.pid, self.events, self.shows = events.pid, events, shows
        self.sites, self.passes, self.looks = Sites(events, libraries), Passes(events, device), Looks(events, device)
        self.peak_layouts = events.all(Layout)  # which the tap wrote at each new high
        self.layouts = self.peak_layouts + surveys
        self.on_device = device is not None
        self.loaders, self.phase_changes, self.finalized = events.all(Loader), events.all(Phase), events.all(Finalized)
        self.exit, self.rank = events.last(Exit), events.last(Rank)
        self.traced = {line for traced in events.all(Traced) for line in traced.lines}

    @property
    def started(self) -> float:
        return self.events.image / 1e6

    @property
    def runtime(self) -> str | None:
        """Julia or R, if it is not Python."""
        return next((each.name for each in self.events.all(Framework) if not each.folder), None)

    def allocating_line(self, site: int) -> Place | None:
        """The user's. Where no holder could stand in for a missing one, a library's will do."""
        if (place := self.sites.place(site)) or Shows.HOLDERS in self.shows:
            return place
        return next(iter(self.sites.stack(site)), None)

    def is_tearing_down(self, layout: Layout) -> bool:
        """An exiting interpreter frees its arrays but stays as large, so it resembles its peak in size alone.

        Its first layout is taken before anything large has gone.
        """
        if self.exit is None or self.exit.stopped or layout.time <= self.exit.time:
            return False
        first = next((each for each in self.peak_layouts if each.time > self.exit.time), None)
        before = max((each.anon for each in self.peak_layouts if each.time <= self.exit.time), default=0)
        return layout is not first or layout.anon < before * RISEN_SINCE
