"""Docker, log collectors and structured loggers keep a line of text as a record, in JSON or CSV."""

import csv
import json
import re
from collections.abc import Iterator

LEAST_WORDS = 4  # in a field of another name than these, for it to count as a message
_MESSAGE_FIELDS = re.compile(
    r"(?i)@?(log|line|msg|message|text|textpayload|body|event|"
    r"_raw|err|error|reason|exception|exc_[a-z]{4,9}|traceback|stack_?trace)"
)
# Fields that say something by their name and value alone: how a container ended, and how far training had got.
_TELLING = re.compile(r'(?i)oomkilled|^"(exit_?code|epoch|step|loss)"')
_OF_A_FAILURE = re.compile(r"[a-z](Error|Exception)\b|bad_alloc|(?i:out.of.memory)")
_WORD = re.compile(r"(?<!\S)[A-Za-z]{2}")
_ONE_FIELD = re.compile(r'"[\w@.-]+": ?[^\s\[{]')
# Of a record on many lines, those that would only stand between the lines of a message.
_ENVELOPE = re.compile(r'(?i)[{}]|"(\w{0,20}(time|stream)\w{0,20}|(event|insert)id|severity|level)": ?[^\[{]{1,200}')
_CLOUDWATCH_ROW = re.compile(r"\d{13},")


def unpacked(line: str) -> str:
    """The text that the line holds, which may be several lines or none. Any other line comes back as it is."""
    bare = line.strip().removesuffix(",")
    if _ENVELOPE.fullmatch(bare):
        return ""
    try:
        if _CLOUDWATCH_ROW.match(bare):
            return next(csv.reader([line.strip()]))[1]
        if _ONE_FIELD.match(bare):  # of a record that is printed on many lines
            return "\n".join(_texts(json.loads(f"{{{bare}}}"))) or line
        if bare.startswith('"') and "\\" in bare:  # an item of a list
            return str(json.loads(bare))
        if bare.startswith(('{"', '{ "', '[{"')):
            return "\n".join(_texts(json.loads(bare))) or line
    except (ValueError, RecursionError, csv.Error):
        pass
    return line


def _texts(value: object, field: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, field)
    elif isinstance(value, str) and _is_a_message(field, value):
        yield unpacked(value)
    elif _TELLING.search(pair := f"{json.dumps(field)}: {json.dumps(value)}"):
        yield pair


def _is_a_message(field: str, text: str) -> bool:
    if _MESSAGE_FIELDS.fullmatch(field) or _OF_A_FAILURE.search(text):
        return True
    return "\n" in text or len(_WORD.findall(text[:500])) >= LEAST_WORDS
