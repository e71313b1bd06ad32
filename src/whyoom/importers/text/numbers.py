"""Sizes as any locale writes them: 1,024.5 and 1.024,5 and 1'024.5 are one number."""

import re
from decimal import Decimal

MOST_SIZE = 1 << 63
PREFIXES = "kmgtpe"

_ONLY_THOUSANDS = "'\N{RIGHT SINGLE QUOTATION MARK}\N{ARABIC THOUSANDS SEPARATOR}"
_ARABIC_POINT = "\N{ARABIC DECIMAL SEPARATOR}"

# These are matched against text without spaces, so a space between thousands needs no pattern.
_IN_THOUSANDS = rf"[1-9]\d{{0,2}}(?:[,.{_ONLY_THOUSANDS}]\d{{3}}){{1,6}}(?!\d)"
_IN_LAKHS = r"[1-9]\d?(?:,\d\d){1,8},\d{3}(?!\d)"
WHOLE_NUMBER = rf"(?:{_IN_LAKHS}|{_IN_THOUSANDS}|\d{{1,27}})"
SIZE = rf"{WHOLE_NUMBER}(?:[.,{_ARABIC_POINT}]\d{{0,12}})?(?:e\+?\d\d?)?(?:bytes?|[{PREFIXES}]i?b|[kmgt]i?|b)"

_PARTS = re.compile(rf"(?P<digits>[\d.,]+)(?P<exponent>e\+?\d+)?(?P<prefix>[{PREFIXES}]?)")
_PLAIN_MARKS = str.maketrans(_ARABIC_POINT, ".", _ONLY_THOUSANDS)
_NO_INDEX = "(?<!gpu)(?<!device)(?<!rank)(?<!cuda:)"  # without its space, `GPU 0, 16 GiB` looks like a fraction
_WITH_DECIMALS = re.compile(rf"{_NO_INDEX}\d([.,])\d\d?(?:[{PREFIXES}]i?b|%)")


def size_of(text: str, message: str = "") -> int | None:
    """Every program here means binary units, whether it writes GiB, GB, Gb or G.

    The other sizes in `message` tell whether 1,234 is a little over one or a little over a thousand.
    """
    parts = _PARTS.match(text.translate(_PLAIN_MARKS))
    if parts is None:
        return None
    digits, prefix = parts["digits"].rstrip(".,"), parts["prefix"]
    mark = _decimal_mark(digits, prefix, message)
    if mark is None:
        return None
    plain = "".join(each for each in digits if each.isdigit() or each == mark).replace(",", ".")
    if not re.fullmatch(r"\d+(\.\d+)?", plain):
        return None
    size = Decimal(plain + (parts["exponent"] or ""))
    if prefix:
        size *= 1024 ** (PREFIXES.index(prefix) + 1)
    return round(size) if size < MOST_SIZE else None


def _decimal_mark(digits: str, prefix: str, message: str) -> str | None:
    """Empty if the number is whole, and None if that cannot be told."""
    marks: list[str] = re.findall("[.,]", digits)
    if not marks:
        return ""
    if len(marks) > 1:
        return "" if marks[0] == marks[-1] else marks[-1]
    if not re.fullmatch(_IN_THOUSANDS, digits):
        return marks[0]
    if not prefix:
        return ""  # there is no fraction of a byte
    if other := _WITH_DECIMALS.search(message):
        return other[1]
    is_in_doubt = marks == [","] and prefix not in "km"  # thousands of MiB are common, and thousands of GiB are not
    return None if is_in_doubt else "."
