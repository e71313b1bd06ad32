"""Tells the report what a guard has done, if the probe is running."""

from __future__ import annotations

import sys


def notice(text: str) -> None:
    start = sys.modules.get("_whyoom.observe.probe.start")
    if start and start.running:
        sys.modules["_whyoom.observe.probe.guest"].quietly(start.running.notice, text)
