"""One change of a plan, and what the recording is told of it."""

from __future__ import annotations

import os
import sys

from ....record.journal import Journal, encode
from ....record.terms import DRAWS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

REFUSED = 125  # the exit status, which is that of any error of whyoom's own in a run

_journals: dict[int, Journal] = {}  # by pid, since a job may fork


class Change:
    def __init__(self, number: int, settings: dict[str, Any]) -> None:
        self.number, self.settings, self.lever = number, settings, settings["lever"]
        self.is_applied = False
        self.due = ""  # "call" or "update": by the job's first, it must have found its target
        self.target = ""  # in words, for when it has not
        self._notices: set[str] = set()

    def applied(self) -> None:
        if not self.is_applied:
            self.is_applied = True
            self._write({"type": "planned", "change": self.number})

    def overrules(self, objection: str) -> bool:
        return objection == DRAWS and bool(self.settings["other_draws"])

    def refuse(self, reason: str, is_missing: bool = False) -> NoReturn:
        """SystemExit passes the handlers with which jobs skip a bad batch."""
        self._write({"type": "planned", "change": self.number, "refusal": reason, "is_missing": is_missing})
        raise SystemExit(REFUSED)

    def notice(self, text: str) -> None:
        if text not in self._notices:
            self._notices.add(text)
            self._write({"type": "notice", "text": text})

    def _write(self, event: dict[str, object]) -> None:
        if os.getpid() not in _journals:
            _journals[os.getpid()] = Journal(os.environ["WHYOOM_RECORDING"], "plan", _image())
        _journals[os.getpid()].write(encode(event), "head")


def _image() -> int:
    """That of the probe, so that these events join its own."""
    guest = sys.modules.get("_whyoom.observe.probe.guest")
    return int(guest.image()) if guest else 0
