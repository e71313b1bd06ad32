"""The results in a job's text. Times, rates and sizes are kept apart, since a cure is free to change them."""

import functools
import re
from collections.abc import Iterator

from whyoom.base.redaction import names
from whyoom.experiments.fix.proof.results import WORDS, Origin, Results, Series

_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_NOT_A_RESULT = re.compile(r"\.py:\d+: \w*Warning: |^\s*File \".*\", line |out of memory")  # whole lines
_BAR = re.compile(r"(?:(?<!\d)(?P<share>\d+)%\||(?<!\S)\d\S* (?=\[\d+:\d\d[^\]]*(?:/s|s/)))(?P<shown>[^\]]*\]?)")
_STAMPS = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T_]?|\d+:\d\d(?::\d\d)?(?:[.,]\d+)?(?![\d.])|\.py:\d+|\b0x[0-9a-f]+")
_AUTOGRAD = re.compile(r", (?:grad_fn=<[^>]*>|requires_grad=True)")  # in a tensor's text, until it is detached
_TOKENS = re.compile(
    r"(?P<number>(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|(?:nan|inf)\b))"
    r"(?P<unit>"
    r"(?: ?(?:[mnuµ]?s|secs?|seconds?|mins?|minutes?|h|hours?|[kmgt]i?b|bytes)|(?-i:[MG]i?))\b(?!\s*[=:])"
    r"|(?-i:m)(?= ?\d+(?:\.\d+)?s\b)"
    r"| ?\w*/s(?:ec)?\b"
    r")?"
    r"|(?P<word>[^\W\d]\w*(?:/\w+)*)",
    re.IGNORECASE,
)
_OF_THE_MACHINE = re.compile(
    r"(?:^|[_/])"
    r"(?:(?:run|wall|up|date)?time(?:s|stamp)?|elapsed|took|duration|latency|speed|throughput|eta|wall|[fsiw]ps|m?s"
    r"|secs?|seconds?|(?:max|gpu|cpu)?mem(?:ory)?|alloc(?:ated)?|reserved|rss|v?ram|[kmg]i?b|bytes|peak|cached"
    r"|pid|port|line)"
    r"(?=$|[_/])"
)
_FILLERS = {"tensor", "array", "is", "was", "of", "in", "at", "avg", "mean", "total", "used", "usage", "step", "epoch"}
_A_SCORE = re.compile(r"loss|acc|ppl|perplexity|err|score|reward|nll|mse|mae|auc|f1|bleu")


@functools.lru_cache(maxsize=1024)
def is_a_score(label: str) -> bool:
    """The last part that is known decides: `memory_loss` is one, and `loss_time` is not."""
    return _last_match(_A_SCORE, label) > _last_match(_OF_THE_MACHINE, label)


@functools.lru_cache(maxsize=1024)
def _is_of_the_machine(label: str) -> bool:
    return _last_match(_OF_THE_MACHINE, label) > _last_match(_A_SCORE, label)


def read(text: str, source: Series, into: Results) -> None:
    """`source` has the origin and the file that all of its series share."""
    bars: dict[str, str] = {}
    for line in _ESCAPES.sub("", text).replace("\r\n", "\n").split("\n"):
        shown = ""
        for drawn in line.split("\r"):  # on a terminal, each is drawn over the one before
            bar = _BAR.search(drawn)
            if bar and bar["share"] == "100":
                bars[drawn[: bar.start()].strip()] = bar["shown"].partition("[")[2]
            shown = drawn[bar.end() :] if bar else drawn
        if not _NOT_A_RESULT.search(shown):
            _read_line(shown, source, into)
    for figures in bars.values():
        _read_line(figures, source._replace(origin=Origin.BAR), into)


def _read_line(line: str, source: Series, into: Results) -> None:
    tokens = list(_TOKENS.finditer(_STAMPS.sub(" ", _AUTOGRAD.sub("", line))))
    for label, position, token in _numbers(tokens):
        is_the_score = position == 1 and is_a_score(label)  # whatever its unit
        is_a_cost = not is_the_score and (token["unit"] or _is_of_the_machine(label))
        kept = into.costs if is_a_cost else into.series
        kept.setdefault(source._replace(label=label, position=position), []).append(token["number"].lower())
    words = [token["word"] for token in tokens if token["word"]]
    if words and source.origin in (Origin.STDOUT, Origin.FILE):  # on stderr they are mostly the libraries' own
        into.series.setdefault(source._replace(label=words[0], position=WORDS), []).append(" ".join(words))


def _numbers(tokens: list[re.Match[str]]) -> Iterator[tuple[str, int, re.Match[str]]]:
    label, position = "", 0
    for token in tokens:
        if word := token["word"]:
            # A report quotes labels, so what follows the name of a secret never becomes one.
            is_within_a_label = label and not position and (word.lower() in _FILLERS or names.is_secret(label))
            if not is_within_a_label:
                label, position = word, 0
        else:
            position += 1
            yield label, position, token


def _last_match(pattern: re.Pattern[str], label: str) -> int:
    return max((found.end() for found in pattern.finditer(label.lower())), default=-1)
