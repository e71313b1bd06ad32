"""What the two runs were given: package versions, arguments and settings."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Literal

from whyoom.base.units import format_size
from whyoom.experiments.diff.side import Side
from whyoom.record.events import Launch
from whyoom.report.model.diff import Difference

_OPTION = re.compile(r"--?[A-Za-z][\w.-]*")
_ASSIGNMENT = re.compile(r"([-+]{0,2}[A-Za-z_][\w.-]*)=(.*)", re.DOTALL)
_SCRIPTS = (".py", ".jl", ".R", ".sh")


def differences(before: Side, after: Side) -> Iterator[Difference]:
    old, new = before.packages, after.packages
    if not (before.has_all_packages and after.has_all_packages):  # then absent does not mean unused
        old, new = ({name: each[name] for name in old.keys() & new.keys()} for each in (old, new))
    yield from sorted(_unequal("package", old, new), key=lambda each: (not (each.before and each.after), each.name))
    if before.launch and after.launch:
        yield from _arguments(before.launch, after.launch)
        yield from _unequal("setting", _options(before), _options(after))
    if before.settings is not None and after.settings is not None:
        yield from _unequal("setting", before.settings, after.settings)


def _unequal(
    kind: Literal["package", "argument", "setting"], old: Mapping[str, str], new: Mapping[str, str]
) -> Iterator[Difference]:
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            yield Difference(kind, name, old.get(name), new.get(name))


def _options(side: Side) -> dict[str, str]:
    """What whyoom was told that bears on memory."""
    launch, prediction = side.launch, side.report.prediction
    assert launch is not None
    options = {
        "whyoom --remedy": ",".join(sorted(launch.remedies)),
        "whyoom --limit": launch.limit_bytes and format_size(launch.limit_bytes),
        "whyoom --gpu": prediction and f"{prediction.card}:{prediction.count}".removesuffix(":1"),
    }
    return {name: value for name, value in options.items() if value}


def _arguments(before: Launch, after: Launch) -> Iterator[Difference]:
    (old_words, old_options), (new_words, new_options) = _parsed(before), _parsed(after)
    for verb, start, end, new_start, new_end in SequenceMatcher(None, old_words, new_words, False).get_opcodes():
        if verb != "equal":
            old, new = shlex.join(old_words[start:end]), shlex.join(new_words[new_start:new_end])
            yield Difference("argument", "command", old or None, new or None)
    yield from _unequal("argument", old_options, new_options)


def _parsed(launch: Launch) -> tuple[list[str], dict[str, str]]:
    """Bare words, and options by name, so that neither their order nor the checkout's folder is a difference."""
    words: list[str] = []
    options: dict[str, list[str]] = {}
    open_option = None
    for argument in launch.command:
        word = re.sub(rf"(?:^|(?<==)){re.escape(os.path.join(launch.folder, ''))}(?=.)", "", argument)
        if assigned := _ASSIGNMENT.fullmatch(word):
            options.setdefault(assigned[1], []).append(assigned[2])
        elif _OPTION.fullmatch(word):
            options.setdefault(word, [])
        elif open_option and not word.endswith(_SCRIPTS):
            options[open_option].append(word)
        else:
            words.append(word)
        open_option = word if _OPTION.fullmatch(word) else None
    return words, {name: " ".join(values) for name, values in options.items()}
