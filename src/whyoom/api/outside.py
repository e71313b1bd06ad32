"""The process that watches a block from outside. It outlives a job that is killed, and ends the recording."""

import contextlib
import os
import select
import subprocess
import sys
from pathlib import Path

from whyoom.base.errors import WhyoomError

PATIENCE = 30.0  # seconds, for it to start or to end

# The job's folder comes last, so that none of its files is taken for a module.
_PROGRAM = "import sys; sys.path[:] = sys.path[1:] + sys.argv[3:]; from whyoom.api.outside import main; main()"


class Outside:
    def __init__(self, out: Path | None) -> None:
        command = [sys.executable, "-c", _PROGRAM, str(os.getpid()), str(out or ""), *map(str, sys.path)]
        # In a session of its own, since a notebook's interrupt goes to the whole process group.
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
        )

    def folders(self) -> tuple[Path, Path]:
        """Waits until it watches. Returns the recording, and this run's folder in it."""
        assert self._process.stdout
        with self._process.stdout as pipe:
            waiting = select.poll()
            waiting.register(pipe)
            first, *rest = os.fsdecode(pipe.read() if waiting.poll(PATIENCE * 1000) else b"").split("\0")
        if not rest:
            raise WhyoomError(first or "the process that watches from outside did not start")
        return Path(first), Path(rest[0])

    def stop(self) -> None:
        try:
            self._process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(PATIENCE)
        finally:
            self._process.kill()
            self._process.wait()


def main() -> None:
    import tempfile

    from whyoom.observe.supervisor.watch import Watcher

    pid, out = int(sys.argv[1]), sys.argv[2]
    if not out and not os.access(".", os.W_OK):
        out = tempfile.mkdtemp(prefix="whyoom-")
    with open(1, "wb") as pipe:
        try:
            watcher = Watcher(pid, Path(out) if out else None, block=True)
        except WhyoomError as error:
            pipe.write(os.fsencode(str(error)))
            return
        pipe.write(os.fsencode(f"{watcher.folders.recording}\0{watcher.folders.run}"))
    watcher.watch(None)
