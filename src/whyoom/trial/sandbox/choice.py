"""Chooses a sandbox that works here. Each is tried in a throwaway process before the job depends on it."""

import contextlib
import os
from collections.abc import Callable, Iterator
from enum import Enum
from pathlib import Path

from whyoom.base.errors import WhyoomError
from whyoom.trial.sandbox.base import SHM, Sandbox
from whyoom.trial.sandbox.copy import Copy
from whyoom.trial.sandbox.overlay import Overlay


class Mechanism(str, Enum):
    AUTO = "auto"
    OVERLAY = "overlay"
    COPY = "copy"
    NONE = "none"


def choose(
    wanted: Mechanism, command: list[str], writable: list[Path], online: bool, new_folder: Callable[[str | None], Path]
) -> Sandbox:
    if wanted is Mechanism.NONE:
        return Sandbox(command, writable, online, new_folder(None))
    obstacles: dict[str, str] = {}
    for mechanism, sandbox in _candidates(wanted, command, writable, online, new_folder):
        obstacle = _rehearse(sandbox)
        if obstacle is None:
            sandbox.prepare()
            return sandbox
        obstacles.setdefault(mechanism.value, obstacle)
    reasons = "; ".join(f"{name}: {obstacle}" for name, obstacle in obstacles.items())
    raise WhyoomError(
        f"no sandbox works here ({reasons}). A trial must not save over your files, so it was not started; "
        "--sandbox none runs it anyway, with your files and the network open to it"
    )


def _candidates(
    wanted: Mechanism, command: list[str], writable: list[Path], online: bool, new_folder: Callable[[str | None], Path]
) -> Iterator[tuple[Mechanism, Sandbox]]:
    if wanted is not Mechanism.COPY:
        # Not every file system can hold an overlay's changes: NFS cannot, nor a container's own overlay.
        for parent in (None, "/var/tmp", str(SHM)):
            with contextlib.suppress(OSError):
                overlay = Overlay(command, writable, online, new_folder(parent))
                overlay.shm_scratch = new_folder(str(SHM)) if os.access(SHM, os.W_OK) else None
                yield Mechanism.OVERLAY, overlay
    if wanted is not Mechanism.OVERLAY:
        yield Mechanism.COPY, Copy(command, writable, online, new_folder(None))


def _rehearse(sandbox: Sandbox) -> str | None:
    """What stands in its way, if anything."""
    reading, writing = os.pipe()
    child = os.fork()
    if not child:
        try:
            sandbox.rehearse()
            os.write(writing, b"\n")
        except OSError as error:
            os.write(writing, os.fsencode(error.strerror or "it failed"))
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        answer = os.fsdecode(pipe.read())
    with contextlib.suppress(ChildProcessError):
        os.waitpid(child, 0)
    return None if answer == "\n" else answer[:1].lower() + answer[1:] or "it failed"
