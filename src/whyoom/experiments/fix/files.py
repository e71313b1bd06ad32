"""The user's source files: reading them as the trials saw them, and the one place that writes to them."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

from whyoom.base.errors import WhyoomError
from whyoom.cures.patches.source import Unpatchable


class Files:
    def __init__(self) -> None:
        self.obstacles: dict[Path, str] = {}  # why a file could not be patched
        self._originals: dict[Path, bytes] = {}
        self._since = time.time()

    def original(self, file: Path) -> bytes:
        if file not in self._originals:
            try:
                content, changed = file.read_bytes(), file.stat().st_mtime
            except OSError:
                raise Unpatchable("it is not a file that can be read") from None
            if self._since < changed <= time.time():
                raise Unpatchable("it was edited during the trials")
            self._originals[file] = content
        return self._originals[file]

    def apply(self, edits: Mapping[Path, bytes]) -> None:
        """Every new file is written in full before any takes an old one's place."""
        drafts: dict[Path, str] = {}
        try:
            for file, content in edits.items():
                if file.read_bytes() != self._originals[file]:
                    raise WhyoomError(f"{file} has changed since the trials began")
                if not os.access(file, os.W_OK):
                    raise WhyoomError(f"{file} is read-only")
                handle, drafts[file] = tempfile.mkstemp(prefix=".whyoom-", dir=file.parent)
                with open(handle, "wb") as draft:
                    draft.write(content)
                    draft.flush()
                    os.fsync(handle)
                with contextlib.suppress(OSError):  # only root may give a file away
                    os.chown(drafts[file], file.stat().st_uid, file.stat().st_gid)
                shutil.copymode(file, drafts[file])
            for file in edits:
                os.replace(drafts[file], file)
        except OSError as error:
            raise WhyoomError(f"cannot write {file}: {error.strerror}") from None
        finally:
            for name in drafts.values():
                Path(name).unlink(missing_ok=True)
