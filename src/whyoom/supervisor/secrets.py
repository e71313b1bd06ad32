"""Keeps tokens and passwords out of the two kinds of text that are recorded: arguments and source lines."""

import os
import re

HIDDEN = "***"
_LEAST_KNOWN = 8  # a shorter value from the environment would match by chance

_NAME = (
    r"(?:[\w.-]*(?:secret|passw(?:or)?d|passphrase|credential)[\w.-]*"
    r"|(?:[\w.-]*[_.-]|api|access|auth|hf)?(?:token|key|auth|authorization|pass|pwd|sig|signature))"
)
_VALUE = r"""(?:"[^"]*"|'[^']*'|(?:(?:bearer|basic|token)\s+)?[^\s"'&,;)}]+)"""
_IS_NAME = re.compile(_NAME, re.IGNORECASE)
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"""((?<![\w.-]){_NAME}["'\]]*\s*[=:]\s*){_VALUE}""",
        rf"((?<![\w.-])(?=-){_NAME}\s+)(?!-){_VALUE}",
        r"(://[^/\s:@]*:)[^/\s]+(?=@)",
        r"(://)[^/\s:@]{16,}(?=@)",
        r"(\bbearer\s+)[\w.~+/=-]{8,}",
        r"()\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|wandb_v1_|(?-i:AKIA|ASIA|AIza|eyJ))(?=[\w.-]*(?-i:[A-Z0-9]))[\w.-]{16,}",
    )
]


def redact(text: str) -> str:
    for name, value in os.environ.items():
        if len(value) >= _LEAST_KNOWN and name not in ("PWD", "OLDPWD") and _IS_NAME.fullmatch(name):
            text = text.replace(value, HIDDEN)
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return printable(text)


def redact_command(command: list[str]) -> list[str]:
    redacted = []
    for before, argument in zip(["", *command], command, strict=False):
        name, equals, _ = argument.partition("=")
        if before.startswith("-") and _IS_NAME.fullmatch(before) and not argument.startswith("--"):
            redacted.append(HIDDEN)
        else:
            redacted.append(f"{name}={HIDDEN}" if equals and _IS_NAME.fullmatch(name.lstrip("+")) else redact(argument))
    return redacted


def printable(text: str) -> str:
    """A file name need not be valid Unicode, but JSON must be."""
    return text.encode(errors="replace").decode()
