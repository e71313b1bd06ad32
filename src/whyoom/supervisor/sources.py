"""Adds the few source lines that a report quotes to the recording, so that it explains itself anywhere."""

import linecache
import os
from collections.abc import Iterable
from datetime import datetime

from whyoom.record.events import Launch, Source
from whyoom.redaction import redact_code

LONGEST_LINE = 160


def read_lines(places: Iterable[tuple[str, int]], launch: Launch) -> list[Source]:
    """A file that was edited during the run is left out: its lines are no longer the job's."""
    started = datetime.fromisoformat(launch.date).timestamp()
    sources = []
    for file, line in places:
        path = os.path.join(launch.folder, file)
        if (
            os.path.isfile(path)
            and os.path.getmtime(path) <= started
            and (text := linecache.getline(path, line).strip())
        ):
            sources.append(Source(file, line, redact_code(text[: LONGEST_LINE * 4])[:LONGEST_LINE]))
    return sources
