"""Secrets that are told by the name of the option, variable or function that they are given to."""

import re
from collections.abc import Callable

HIDDEN = "***"

Hider = Callable[[str], str]

_ANYWHERE_IN_A_NAME = "secret|passw(?:or)?d|passphrase|credential|api[_-]?key"
_AT_ITS_END = "token|key|auth|authorization|pass|pwd|signature|cookie|jwt|webhook"
_AS_ITS_LAST_WORD = "sig|pw|pat"
_ORDINARY_WORDS = (
    "monkey|donkey|turkey|hockey|jockey|whiskey|hotkey|(?:by|com|sur|low|high|band|multi|one|two)pass"
    "|(?-i:OLDPWD|^PWD$)"
)
_NAME = (
    rf"(?:(?=[\w.-]*?(?:{_ANYWHERE_IN_A_NAME}))[\w.-]+"
    rf"|(?![\w.-]*?(?:{_ORDINARY_WORDS})(?![\w.-]))[\w.-]*?(?:{_AT_ITS_END})(?:[_-]?\d+)?"
    rf"|(?:[\w.-]*[_.-])?(?:{_AS_ITS_LAST_WORD}))(?![\w.-])"
)
_WHOLE_NAME = rf"(?<![\w.-]){_NAME}"
_LITERAL = r"""[bfru]{0,2}(?:\"{3}[^"]*\"{0,3}|'{3}[^']*'{0,3}|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)"""
_VALUE = r"""(?:"[^"]*"|'[^']*'|(?:(?:bearer|basic|token)\s+)?[^\s"'&,;)}]+)"""
_DEFAULTED = "get|getenv|setdefault|putenv|add_argument|option|DEFINE_string"


def _compile(*patterns: str) -> list[re.Pattern[str]]:
    """In each pattern, the first group stays and the rest of the match goes."""
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]


_IS_NAME = re.compile(_NAME, re.IGNORECASE)
_IS_LITERAL = re.compile(rf"(?<!\w){_LITERAL}")
_IN_MESSAGES = _compile(
    rf"""({_WHOLE_NAME}\\?["'\]]*\s*[=:]\s*)(?!\*\*\*){_VALUE}""",
    rf"((?=-){_WHOLE_NAME}\s+)(?!-){_VALUE}",
    r"((?<!\S)(?:-u|--user)[\s=]*[^\s:/]+:)\S+",  # curl's
    r"(\bmysql\w*\s(?:\S+\s+){0,12}?-p)\S+",
)
_IN_CODE = _compile(  # `cache[key] = value` is no secret
    rf"""({_WHOLE_NAME}["'\]]*(?:\s*:\s*[\w\[\]| ]+?)?\s*(?:[=!:]?=>?|:|<-)\s*(?:\(\s*)?)"""
    rf"{_LITERAL}(?:(?:,\s*{_LITERAL})+(?=\)))?",
    rf"""(\b(?:{_DEFAULTED})\(\s*["']{_NAME}["']\s*(?:,\s*(?:[^()\n]*?default\s*=\s*)?|\)\s*or\s+)){_LITERAL}""",
    rf"(\b(?:login|authenticate|\w*auth)\(\s*(?:[\w.]+\s*,\s*)?){_LITERAL}(?:\s*,\s*{_LITERAL})*",
)


def is_secret(name: str) -> bool:
    return _IS_NAME.fullmatch(name) is not None


def takes_a_secret(option: str, word: str) -> bool:
    if option in ("-u", "--user"):
        return re.fullmatch(r"[^\s:/]+:\S*[^\d\s]\S*", word) is not None  # and not Docker's `--user 1000:1000`
    return option.startswith("-") and is_secret(option) and not word.startswith("--")


def hide_in_code(text: str) -> str:
    """A string in it may be a command, or a connection string such as "host=db password=x"."""

    def hide_within(literal: re.Match[str]) -> str:
        return _hide(literal[0], _IN_MESSAGES) if re.search(r"\w=\w|-\w+ \w", literal[0]) else literal[0]

    return _IS_LITERAL.sub(hide_within, _hide(text, _IN_CODE))


def hide_in_message(text: str) -> str:
    return _hide(_hide(text, _IN_CODE), _IN_MESSAGES)


def _hide(text: str, patterns: list[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text
