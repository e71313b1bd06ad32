"""Tells the job's names, which a report may repeat, from its data, which may be secret."""

from __future__ import annotations

import os
import sys

from ...record.settings import LEAST_SECRET, LONGEST_WORD, is_secret


def may_be_secret(text: str) -> bool:
    """For text that the job made while it ran, such as a dictionary's key."""
    words = "".join([letter if letter.isalnum() else " " for letter in text]).split()
    if "://" in text or [word for word in words if len(word) >= LONGEST_WORD and not word.isalpha()]:
        return True
    return len(text) >= LEAST_SECRET and bool([secret for secret in _secrets() if secret in text])


def _secrets() -> list[str]:
    arguments = [word for word in sys.__dict__.get("argv", ()) if type(word) is str]
    named = [(name, os.environ.get(name, "")) for name in os.environ]
    named += [(name, value) for name, value in zip(arguments, arguments[1:]) if name.startswith("-")]
    named += [word.partition("=")[::2] for word in arguments]
    return [value for name, value in named if len(value) >= LEAST_SECRET and is_secret(name)]
