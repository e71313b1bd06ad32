"""Collects a trial's results: from the probe's notes, from the job's output, and from its files."""

from pathlib import Path

from whyoom.base.units import MIB, format_size
from whyoom.experiments.fix.proof import printed
from whyoom.experiments.fix.proof.results import Origin, Results, Series
from whyoom.trial.enclosure import STDERR, STDOUT

MOST_OUTPUT = 8 * MIB  # of each stream is compared; reading more would take longer than a trial


def read(folder: Path, written: dict[Path, Path], into: Results) -> None:
    """`folder` has the trial's output."""
    if written:
        # NumPy starts threads. Imported this late, they have whyoom's signals blocked, as its first thread has.
        from whyoom.experiments.fix.proof import saved

        saved.read(written, Path.cwd(), into)
    for origin, suffix in ((Origin.LOSSES, "losses"), (Origin.GRAPHS, "graphs")):
        for process, file in enumerate(sorted(folder.glob(f"*.{suffix}"))):
            into.series[Series(origin, position=process)] = file.read_text().split("\n")[:-1]
    for origin, name in ((Origin.STDOUT, STDOUT), (Origin.STDERR, STDERR)):
        with (folder / name).open("rb") as stream:
            text = stream.read(MOST_OUTPUT).decode(errors="replace")
            if stream.read(1) and not into.cut_short:
                into.cut_short = f"printed more than the {format_size(MOST_OUTPUT)} that are compared"
        if into.cut_short:
            text = text.rpartition("\n")[0]
        printed.read(text, Series(origin), into)
