"""Finds the logs in a folder, by their names: a project's source and data are no reports of anything."""

import os
import re
from pathlib import Path

from whyoom.base.errors import WhyoomError
from whyoom.base.units import format_size
from whyoom.importers.source import MOST_BYTES

MOST_DEPTH = 4  # torchrun's --log-dir has the run, the attempt and the rank
MOST_ENTRIES, MOST_LOGS = 50_000, 1_024
_LOG = re.compile(
    r"(?i)(.*\.(log|out|err|txt|jsonl|ndjson|ipynb|stderr|stdout|[oe]\d+)|.*log.*\.json|stderr|stdout|log)"
    r"([.-]\d+)*(\.gz)?"
)


def logs_in(folder: Path) -> list[Path]:
    """The latest first."""
    found: dict[Path, os.stat_result] = {}
    entries = 0
    for parent, folders, names in os.walk(folder):
        entries += len(folders) + len(names)
        is_deepest = len(Path(parent).relative_to(folder).parts) == MOST_DEPTH
        folders[:] = [name for name in folders if not (is_deepest or name.startswith(".") or name == "site-packages")]
        for path in (Path(parent, name) for name in names if _LOG.fullmatch(name)):
            if os.path.isfile(path):
                found[path] = path.stat()
        if entries > MOST_ENTRIES or len(found) > MOST_LOGS:
            raise _past_the_limit(folder, f"{MOST_LOGS:,} logs or {MOST_ENTRIES:,} files")
    if sum(status.st_size for status in found.values()) > MOST_BYTES:
        raise _past_the_limit(folder, f"{format_size(MOST_BYTES)} of logs")
    return sorted(found, key=lambda path: (found[path].st_mtime, path), reverse=True)


def _past_the_limit(folder: Path, limit: str) -> WhyoomError:
    return WhyoomError(f"{folder} holds no recording, and over {limit}, which is the limit; name one log")
