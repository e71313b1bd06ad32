"""Keeps tokens and passwords out of what is recorded or reported.

Every report passes through `redacted` on its way out. The other functions are for text on its way into a recording.
A secret is told by the name that it is given, by its form, or by having been seen elsewhere as a secret.
"""

import copy
import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from msgspec import Struct, structs

from whyoom.base.redaction import forms, names
from whyoom.base.redaction.names import HIDDEN

__all__ = [
    "HIDDEN",
    "printable",
    "redact_code",
    "redact_command",
    "redact_message",
    "redacted",
    "remember",
    "secrets_in",
]

T = TypeVar("T")

LEAST_KNOWN = 8  # a shorter value would match by chance
_OWN_WORDS = {"status", "certainty", "kind", "cause", "causes", "owner", "pool", "phase", "stage", "ran_out_of"}
_MESSAGES = {"quote", "last_output"}  # fields that hold what a program printed

_remembered: set[str] = set()


def remember(secrets: Iterable[str]) -> None:
    """From now on these are hidden wherever they turn up, as when a job prints its arguments."""
    _remembered.update(secrets)


def redacted(report: T) -> T:
    """A copy of any structure, without secrets in any of its texts."""
    result: T = _Redactor().structure(report, "")
    return result


def redact_code(text: str) -> str:
    """For source and for prose, in which only what is quoted can be a name's value."""
    return _Redactor().text(text, names.hide_in_code)


def redact_message(text: str) -> str:
    return _Redactor().text(text, names.hide_in_message)


def redact_command(command: list[str]) -> list[str]:
    return _Redactor().command(command)


def secrets_in(command: list[str]) -> Iterator[str]:
    for word, shown in zip(command, redact_command(command), strict=True):
        if shown != printable(word):
            pattern = "(.*?)".join(map(re.escape, shown.split(HIDDEN)))
            found = re.fullmatch(pattern, printable(word), re.DOTALL)
            yield from found.groups() if found else [word]


def printable(text: str) -> str:
    """A file name need not be valid Unicode, but JSON must be."""
    return text.encode(errors="replace").decode()


class _Redactor:
    def __init__(self) -> None:
        inherited = {value for name, value in os.environ.items() if names.is_secret(name)}
        # A name such as CREDENTIALS_DIR leads to secrets, and its value is none.
        known = [each for each in inherited | _remembered if len(each) >= LEAST_KNOWN and not os.path.exists(each)]
        self._known = sorted(known, key=len, reverse=True)
        self._done: dict[tuple[str, names.Hider], str] = {}

    def text(self, text: str, hide_named: names.Hider) -> str:
        if (text, hide_named) not in self._done:
            hidden = text
            for secret in self._known:
                hidden = hidden.replace(secret, HIDDEN)
            self._done[text, hide_named] = printable(forms.hide(hide_named(hidden)))
        return self._done[text, hide_named]

    def command(self, words: list[str]) -> list[str]:
        shown = []
        for before, word in zip(["", *words], words, strict=False):
            name, equals, _ = word.partition("=")
            if names.takes_a_secret(before, word):
                shown.append(HIDDEN)
            elif equals and names.is_secret(name.lstrip("+")):
                shown.append(f"{name}={HIDDEN}")
            elif forms.is_a_revision(before) and word.isalnum():
                shown.append(word)
            else:
                shown.append(self.text(word, names.hide_in_message))
        return shown

    def structure(self, value: Any, field: str) -> Any:
        if field in _OWN_WORDS or value is None or isinstance(value, int | float):
            return value
        if type(value) is str:
            return self.text(value, names.hide_in_message if field in _MESSAGES else names.hide_in_code)
        if type(value) is list and field == "command":
            return self.command(value)
        if type(value) in (list, tuple):
            return type(value)(self.structure(item, field) for item in value)
        if type(value) is dict:
            return {key: self.structure(item, field) for key, item in value.items()}
        if isinstance(value, Struct):
            return structs.replace(value, **self._fields(value, value.__struct_fields__))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(**self._fields(value, value._fields))
        if dataclasses.is_dataclass(value):
            duplicate = copy.copy(value)
            vars(duplicate).update(self._fields(value, (each.name for each in dataclasses.fields(value))))
            return duplicate
        return value

    def _fields(self, owner: object, fields: Iterable[str]) -> dict[str, Any]:
        return {field: self.structure(getattr(owner, field), field) for field in fields}
