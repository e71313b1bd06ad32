"""What a job is started in. By itself that is all as the user has it; a trial brings a sandbox and virtual cards."""

from pathlib import Path

from whyoom.observe.supervisor.recorder import Recorder
from whyoom.observe.supervisor.tree import Tree
from whyoom.record.events import CardUsage, Launch, Sample


class Surroundings:
    streams: tuple[Path, Path] | None = None  # where the job's stdout and stderr go, if not to whyoom's own
    nvml: Path | None = None  # a library that stands in for the driver's

    def __init__(self, command: list[str]) -> None:
        self.command = command  # as it is to be run

    def describe(self, launch: Launch) -> None:
        """Before that is recorded."""

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        return variables

    def enter(self) -> None:
        """In the job's process, just before its program replaces it."""

    def begin(self) -> None:
        """Once the job has been started."""

    def has_stalled(self, tree: Tree) -> bool:
        """Is asked after every sample. A job that has is stopped."""
        return False

    def has_repeated(self, sample: Sample, cards: list[CardUsage]) -> bool:
        """Likewise. `cards` are those in use."""
        return False

    def before_stopping(self, tree: Tree) -> None:
        """For a job that has stalled, or whose time is up."""

    def end(self, tree: Tree, recorder: Recorder) -> None:
        """Once its first process has ended."""
