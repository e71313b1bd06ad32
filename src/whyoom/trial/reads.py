"""The files and folders that a trial opened for reading, as native/reads lists them."""

import os
from pathlib import Path

from whyoom import native
from whyoom.trial.sandbox import kernel

_LIBRARY = Path(native.FOLDER, "libwhyoom_reads.so")
_LIST = "reads"
_NO_INPUTS = ("/proc/", "/sys/", "/dev/", "/run/")
_SHM = "/dev/shm/"


def environment(variables: dict[str, str], results: Path) -> dict[str, str]:
    link = results / _LIBRARY.name  # whyoom's own path may have a space, at which LD_PRELOAD splits
    if not _LIBRARY.exists() or not kernel.can_be_preloaded(link):
        return variables
    link.symlink_to(_LIBRARY)
    preloaded = ":".join(filter(None, (variables.get("LD_PRELOAD"), str(link))))
    return {**variables, "LD_PRELOAD": preloaded, "WHYOOM_READS": str(results / _LIST)}


def listed(results: Path, copied_to: Path | None) -> list[str]:
    """By their real names, where the job worked in a copy. Empty if it was not tracked."""
    file = results / _LIST
    paths = os.fsdecode(file.read_bytes()).split("\0")[:-1] if file.exists() else []
    real = (path.removeprefix(str(copied_to or "")) for path in paths)
    return list(dict.fromkeys(path for path in real if path.startswith(_SHM) or not path.startswith(_NO_INPUTS)))
