"""Command lines that can be pasted into a shell."""

import os
import shlex

from whyoom.report.shown import harmless


def command_line(words: list[str]) -> str:
    return " ".join(map(quote, words))


def quote(word: str) -> str:
    """A word with a line break or another control code is spelled out, so that it can be both shown and pasted."""
    if harmless(word) == word:
        return shlex.quote(word)
    spelled = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in os.fsencode(word))
    return f"$'{''.join(spelled)}'"
