"""The runtimes that `install` has set up."""

import os
import shutil
from pathlib import Path

from bench import ROOT, require

EXAMPLES, JOBS = ROOT / "examples", ROOT / "tests" / "frameworks" / "jobs"
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
INSTALLED = Path(os.environ.get("WHYOOM_TEST_RUNTIMES") or _CACHE / "whyoom-runtimes")


def runtime(name):
    found = shutil.which("Rscript" if name == "r" else INSTALLED / name / "bin" / _program(name))
    require(found, "Rscript" if name == "r" else f"`tests/frameworks/install {name}`")
    return found


def _program(name):
    return "julia" if name == "julia" else "python"
