"""A folder of trials, each reused for as long as nothing that it read has changed. So a sweep can resume."""

import contextlib
import os
import re
from pathlib import Path

import msgspec

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import redact_command
from whyoom.observe.supervisor import folder
from whyoom.observe.supervisor.folder import Folders
from whyoom.observe.supervisor.supervise import Supervised
from whyoom.record import reader
from whyoom.record.events import End
from whyoom.trial.cache import inputs
from whyoom.trial.cache.fingerprint import digest
from whyoom.trial.runner import Trial


class _Saved(msgspec.Struct):
    recording: str
    last_output: list[str]
    read: list[bytes]  # a path need not be text
    digest: str


class Cache:
    def __init__(self, out: Path | None, command: list[str]) -> None:
        """Without `out`, the folder is that of an unfinished sweep of this command, or else a new one."""
        name = f"unfinished-{digest(redact_command(command))}"
        unfinished = None if out else max(folder.DEFAULT.glob(f"*/{name}"), default=None)
        self.folder, unused = folder.create(unfinished.parent if unfinished else out, command)
        unused.rmdir()
        self._mark = self.folder / name
        self._write(self._mark, b"")
        numbered = (re.fullmatch(r"cell-([0-9]+)", name) for name in os.listdir(self.folder))
        self._count = max((int(found[1]) for found in numbered if found), default=0)

    def new_recording(self) -> Path:
        self._count += 1
        return self.folder / f"cell-{self._count}"

    def load(self, key: str) -> Trial | None:
        try:
            saved = msgspec.msgpack.decode((self.folder / f"{key}.trial").read_bytes(), type=_Saved)
            out = self.folder / saved.recording
            run = reader.runs_in(out)[-1]
            end = reader.read(run, only=(End,)).supervisor.last(End)
        except (OSError, ValueError, WhyoomError):  # as after a kill in the midst of writing
            return None
        is_current = inputs.digest_of([*map(os.fsdecode, saved.read)]) == saved.digest
        return Trial(Supervised(Folders(out, run), end), saved.last_output) if end and is_current else None

    def save(self, key: str, trial: Trial) -> None:
        if read := inputs.sources_of(trial.read):
            name = trial.job.folders.recording.name
            saved = _Saved(name, trial.last_output, [*map(os.fsencode, read)], inputs.digest_of(read))
            self._write(self.folder / f"{key}.trial", msgspec.msgpack.encode(saved))

    def finish(self) -> None:
        with contextlib.suppress(OSError):
            self._mark.unlink()

    def _write(self, file: Path, content: bytes) -> None:
        try:
            file.write_bytes(content)
        except OSError as error:
            raise WhyoomError(f"cannot write {file}: {error.strerror}") from None
