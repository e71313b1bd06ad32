"""A sweep's folder: a recording for each trial, and beside it the cell, from which an interrupted sweep resumes."""

import contextlib
import os
import re
from pathlib import Path

import msgspec

from whyoom.errors import WhyoomError
from whyoom.experiments.sweep import inputs
from whyoom.experiments.sweep.fingerprint import digest
from whyoom.redaction import redact_command
from whyoom.report.sweep_model import Cell, crashed
from whyoom.supervisor import folder


class _Saved(msgspec.Struct):
    cell: Cell
    read: list[bytes]  # a path need not be text
    digest: str


class Store:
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

    def load(self, key: str) -> Cell | None:
        try:
            saved = msgspec.msgpack.decode((self.folder / f"{key}.cell").read_bytes(), type=_Saved)
        except (OSError, ValueError):  # as after a kill in the midst of writing
            return None
        return saved.cell if inputs.digest_of([*map(os.fsdecode, saved.read)]) == saved.digest else None

    def save(self, key: str, cell: Cell, read: list[str], has_limit: bool) -> None:
        """A crash may not happen again, and nor may a failure that depended on what others had left free."""
        was_crowded = any(finding.cause == "other-process" for finding in cell.report.findings)
        was_crowded |= cell.report.outcome.ran_out_of == "host" and not has_limit
        if read and not crashed(cell) and not was_crowded:
            saved = _Saved(cell, [*map(os.fsencode, read)], inputs.digest_of(read))
            self._write(self.folder / f"{key}.cell", msgspec.msgpack.encode(saved))

    def finish(self) -> None:
        with contextlib.suppress(OSError):
            self._mark.unlink()

    def _write(self, file: Path, content: bytes) -> None:
        try:
            file.write_bytes(content)
        except OSError as error:
            raise WhyoomError(f"cannot write {file}: {error.strerror}") from None
