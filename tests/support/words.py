"""whyoom's sentences are held to snapshots, and by nothing else. This takes out what differs from run to run."""

import re
import socket

# As whyoom names an exception of its own.
OWN_FAULT = re.compile(r"\(\w+Error(\(| at \w+\.py:\d+)|\w+Error\(.*\) at \w+\.py:\d+")
_PASSING = {
    r"/tmp/[^\s:;,]*(?=/[^/\s]+)": "TMP",
    rf"\b{re.escape(socket.gethostname())}\b": "NODE",
}
_MEASURED = {
    r"\.whyoom/[\w-]+": "RECORDING",
    r"[\d.,]*\d ([KMGT]i)?B\b": "SIZE",
    r"(?<!\w)(?<!\w-)\d([\d.,:]*\d)?": "N",
}


def steady(words, with_figures):
    if not isinstance(words, str):
        return [steady(each, with_figures) for each in words]
    for pattern, mask in (_PASSING if with_figures else _PASSING | _MEASURED).items():
        words = re.sub(pattern, mask, words)
    return words.rstrip() if with_figures else " ".join(words.split())


def complaints(result):
    return [line for line in result.stderr.splitlines() if line.startswith("whyoom:")]
