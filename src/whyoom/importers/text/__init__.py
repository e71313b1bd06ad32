"""Reads a log, a paste or a notebook: the messages in it, nvidia-smi's tables, and the context."""

import io
import json
from dataclasses import dataclass

from whyoom.base.errors import WhyoomError
from whyoom.importers.source import Source
from whyoom.importers.text import notebook, smi
from whyoom.importers.text.excerpt import excerpt
from whyoom.importers.text.paste import Paste
from whyoom.importers.text.verdict import choose
from whyoom.importers.text.wordings import CUES, messages_in
from whyoom.record.messages import Message

MOST_CONTROLS = 0.04  # of the first characters; a log has a few stray ones, and random bytes have a tenth
_CONTROLS = dict.fromkeys(set(range(32)) - set(b"\t\n\r\b\a\f\x1b"))
_CUES = (*CUES, *smi.CUES)
_FORMATS = {
    b"PK\x03\x04": "a zip archive or a PyTorch checkpoint",
    b"\xfd7zXZ": "compressed with xz; pipe `xz -dc` into `whyoom explain -`",
    **{b"BZh%d" % level: "compressed with bzip2; pipe `bzip2 -dc` into `whyoom explain -`" for level in range(1, 10)},
    b"\x04\x22\x4d\x18": "compressed with lz4; pipe `lz4 -dc` into `whyoom explain -`",
    b"7z\xbc\xaf": "a 7-Zip archive; unpack it first",
    b"LPKSHHRH": "a file of systemd's journal; pipe `journalctl --file` into `whyoom explain -`",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; pipe `zstd -dc` into `whyoom explain -`",
    b"\x89PNG": "a picture; pass the text itself",
    b"\xff\xd8\xff": "a picture; pass the text itself",
    b"%PDF-": "a PDF; pass the text itself",
    b"\x7fELF": "a program or a core dump",
}


@dataclass(frozen=True)
class Text:
    name: str
    paste: Paste
    messages: list[Message]  # in the order in which they stand
    cards: list[smi.Card]


def read(source: Source) -> Text:
    encoding = json.detect_encoding(source.head)
    start = source.head.decode(encoding, "replace")
    _refuse_binary(source, start)
    if notebook.recognises(start):
        outputs = io.BytesIO(notebook.outputs(source, encoding).encode(errors="replace"))
        paste = Paste(excerpt(outputs, "utf-8", _CUES), numbered=False)
    else:
        paste = Paste(excerpt(source.stream, encoding, _CUES))
    return Text(source.name, paste, messages_in(paste), smi.cards_in(paste))


def shortage_in(stderr_tail: bytes) -> Message | None:
    """What a job said of running out. Talk of a kill is left to the kernel's own counts."""
    paste = Paste([(1, stderr_tail.decode(errors="replace"))])
    verdict = choose(paste, messages_in(paste))
    message = verdict.message
    if message and message.ran_out_of and message.weight != "doubt" and message.trait != "kill" and not verdict.went_on:
        return message
    return None


def _refuse_binary(source: Source, start: str) -> None:
    for magic, what in _FORMATS.items():
        if source.head.startswith(magic):
            raise WhyoomError(f"{source.name} is {what}")
    if source.head[257:262] == b"ustar":
        raise WhyoomError(f"{source.name} is a tar archive; unpack it first")
    start = start.replace("\0", "")  # a log that was truncated under its writer has a hole
    if len(start.translate(_CONTROLS)) <= len(start) * (1 - MOST_CONTROLS):
        raise WhyoomError(f"{source.name} is binary, and neither a memory snapshot nor a device profile")
