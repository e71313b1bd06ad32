"""Tells the job's names, which a report may repeat, from its data, which may be secret."""

from __future__ import annotations

import os
import sys

from ...record.settings import LEAST_SECRET, LONGEST_WORD, is_secret

_known: frozenset[str] = frozenset()
_known_for: int | None = None


def may_be_secret(text: str) -> bool:
    """For text that the job made while it ran, such as a dictionary's key."""
    words = "".join([letter if letter.isalnum() else " " for letter in text]).split()
    if "://" in text or [word for word in words if len(word) >= LONGEST_WORD and not word.isalpha()]:
        return True
    return len(text) >= LEAST_SECRET and bool([secret for secret in _secrets() if secret in text])


def _secrets() -> frozenset[str]:
    """A look asks this of thousands of names, so they are sought again only when something has changed."""
    global _known, _known_for
    arguments = [word for word in sys.__dict__.get("argv", ()) if type(word) is str]
    variables = getattr(os.environ, "_data", os.environ)  # as they are stored, since decoding is the slow part
    state = hash((*arguments, *variables, *variables.values()))
    if state != _known_for:
        _known, _known_for = frozenset(_find_secrets(arguments)), state
    return _known


def _find_secrets(arguments: list[str]) -> list[str]:
    named = [(name, os.environ.get(name, "")) for name in os.environ]
    named += [(name, value) for name, value in zip(arguments, arguments[1:]) if name.startswith("-")]
    named += [word.partition("=")[::2] for word in arguments]
    return [value for name, value in named if len(value) >= LEAST_SECRET and is_secret(name)]
