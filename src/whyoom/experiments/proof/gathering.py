"""Collects a trial's results: from the probe's notes, from the job's output, and from its files."""

from pathlib import Path

from whyoom.experiments.proof import printed
from whyoom.experiments.proof.results import Origin, Results, Series
from whyoom.supervisor.trial import STDERR, STDOUT
from whyoom.units import MIB, format_size

MOST_OUTPUT = 8 * MIB  # of each stream is compared; reading more would take longer than a trial


def read_files(written: dict[Path, Path], into: Results) -> None:
    if written:
        # NumPy starts threads. Imported this late, they have whyoom's signals blocked, as its first thread has.
        from whyoom.experiments.proof import saved

        saved.read(written, Path.cwd(), into)


def read_output(folder: Path, into: Results) -> None:
    """`folder` is a plan's `results`."""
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
