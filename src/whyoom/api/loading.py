"""`whyoom.load`."""

import os
from pathlib import Path

from whyoom.report.build import inputs
from whyoom.report.model import Report


def load(path: str | os.PathLike[str]) -> Report:
    """The report on whatever `whyoom explain` reads: a recording, a log, a snapshot or a profile.

    Raises `WhyoomError` if it cannot be read.
    """
    return inputs.load(Path(path)).report
