"""Secrets that are told by their form. The patterns of each vendor's tokens are those of detect-secrets."""

import functools
import re
from collections.abc import Iterable

from whyoom.base.redaction.names import HIDDEN, is_secret

LEAST_ENTROPY = 4.2  # bits a letter: 32 random letters and digits have about 4.5, and a long class name about 4
LEAST_JUMBLE = 0.4  # changes a letter: about 0.6 in a random key, and under 0.35 in a name

# In each pattern, the first group stays and the rest of the match goes.
_IN_ADDRESSES = [
    re.compile(r"(://[^/\s:@]*:)(?!\d+/)[^\s]*[^\s@](?=@[\w\[/])"),
    re.compile(r"(://)[^/\s:@]{16,}(?=@)"),
    re.compile(r"((?<![\w.-])[\w.-]+:)[^\s/:@]+(?=@(?:tcp|unix)\()"),  # MySQL's, in Go's spelling
    re.compile(r"((?:jdbc:oracle:\w+:|sqlplus\s+)\w+/)[^\s@]+(?=@)"),
]
_IN_A_QUERY = re.compile(r"""(?<=[?&;])([\w.-]+)=[^\s"'&;]+""")
_BEARER = re.compile(r"(\bbearer\s+)[\w.~+/=-]{8,}", re.IGNORECASE)
# The library lacks these, or knows only their older lengths.
_PREFIXED = re.compile(r"\b(?:hf_|gh[pousr]_|github_pat_|sk-|gsk_|wandb_v1_|AKIA|AIza)(?=[\w.-]*[A-Z0-9])[\w.-]{16,}")
_REVISION = r"(?:rev|revision|commit|sha\d*|md5|hash|checksum|digest|checkout|id)"
_MAY_BE_A_TOKEN = re.compile(r"[A-Za-z0-9]{20}|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[a-z])(?=(?:[\w-]*?[A-Z]){4})[\w-]{20}")
_LONG_WORD = re.compile(  # that is no part of a path
    rf"""((?i:{_REVISION})["']?\s*[=:@ ]\s*["']?)?(?<![\w/.\\+-])([A-Za-z0-9][\w+/-]{{31,}}={{0,2}})(?![\w/.\\+-])"""
)


def hide(text: str) -> str:
    for pattern in (*_IN_ADDRESSES, _BEARER):
        text = pattern.sub(rf"\1{HIDDEN}", text)
    text = _IN_A_QUERY.sub(lambda found: f"{found[1]}={HIDDEN}" if is_secret(found[1]) else found[0], text)
    text = _PREFIXED.sub(HIDDEN, text)
    if not any(_has_a_digit_or_few_words(word) for word in text.split() if _MAY_BE_A_TOKEN.search(word)):
        return text  # the library takes as long to load as a pasted message takes to answer
    for pattern in _vendors_patterns():
        text = pattern.sub(_hide_token, text)
    return _LONG_WORD.sub(lambda found: HIDDEN if not found[1] and _is_random(found[2]) else found[0], text)


def is_a_revision(option: str) -> bool:
    """Its value looks like a key, and is none."""
    return re.fullmatch(rf"--?(?:[\w.-]*[_.-])?{_REVISION}", option, re.IGNORECASE) is not None


def _has_a_digit_or_few_words(word: str) -> bool:
    """Unlike `DistributedDataParallel`."""
    return re.search(r"\d|(?:[A-Z]{2}[a-z]*){4}", word) is not None


def _hide_token(found: re.Match[str]) -> str:
    """Some patterns take in the signs around a token, and some would take any word in capitals."""
    token = found[0].strip(" \t\n=:\"'")
    return found[0].replace(token, HIDDEN) if _MAY_BE_A_TOKEN.search(token) else found[0]


@functools.cache
def _vendors_patterns() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    detectors: Iterable[type] = get_mapping_from_secret_type_to_class().values()
    wanted = [each for each in detectors if each.__name__ not in ("BasicAuthDetector", "IPPublicDetector")]
    return [pattern for each in wanted for pattern in getattr(each(), "denylist", ())]


def _is_random(word: str) -> bool:
    from detect_secrets.plugins.high_entropy_strings import Base64HighEntropyString

    if re.fullmatch(r"[0-9a-f]+|[0-9A-F]+", word):
        return not word.isdigit() and not word.isalpha()
    # A name changes between capitals, small letters and digits at its words, and a key at most of its letters.
    pieces = re.findall(r"[A-Z]+|[a-z]+|\d+", word)
    separators = len(re.findall(r"[_/-]", word))
    is_jumbled = len(pieces) - separators > len(word) * LEAST_JUMBLE
    return is_jumbled and bool(Base64HighEntropyString().calculate_shannon_entropy(word) > LEAST_ENTROPY)
