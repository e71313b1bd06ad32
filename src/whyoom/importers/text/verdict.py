"""Which of a text's messages is the failure, and which only followed from it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from math import isclose
from typing import Literal

from msgspec.structs import replace

from whyoom.importers.text.context import progress_between
from whyoom.importers.text.paste import Paste
from whyoom.record.messages import Message

WENT_ON = 10  # lines of progress after an error; a few more come from ranks that have not yet noticed
_SIZES = ("requested", "capacity", "allowed", "free", "allocated", "cached", "largest_free", "own", "scratch")
_DETAILS = ("index", "shape", "dtype", "shared", "foreign", "others", "victim", "arguments", "largest", "padding")


@dataclass(frozen=True)
class Verdict:
    message: Message | None
    echoes: int = 0  # the other ranks that reported an error
    outlived: Message | None = None  # an earlier shortage, after which the job went on or began again
    overruled: Message | None = None  # sounds like a shortage, but followed from the fault
    went_on: bool = False

    @property
    def ran_out_of(self) -> Literal["gpu", "host", "shm"] | None:
        return self.message.ran_out_of if self.message else None


def choose(paste: Paste, messages: list[Message]) -> Verdict:
    errors = [message for message in messages if message.weight != "warning"]
    if not errors:
        return Verdict(next(iter(messages), None))
    episodes = _episodes(paste, errors)
    episode = next(
        (each for each in reversed(episodes) if any(message.weight != "echo" for message in each)), episodes[-1]
    )
    earlier = [message for message in errors if message.line < episode[0].line]
    went_on = progress_between(paste, errors[-1].line, paste.lines[-1].number + 1) >= WENT_ON
    if all(message.time for message in episode):  # the logs of several ranks, one after another
        episode = sorted(episode, key=lambda message: message.time)
    shortage = next(filter(None, (_first(episode, _weighs(weight)) for weight in ("proof", "hint", "doubt"))), None)
    fault = _fault(episode, shortage)
    message = fault or (_completed(shortage, episode) if shortage else episode[0])
    return Verdict(
        message,
        echoes=len({each.rank for each in errors if each.line >= episode[0].line} - {None, message.rank}),
        outlived=_first(reversed(earlier), _weighs("proof")),
        overruled=shortage if fault else None,
        went_on=went_on,
    )


def _first(messages: Iterable[Message], test: Callable[[Message], object]) -> Message | None:
    return next(filter(test, messages), None)


def _weighs(weight: str) -> Callable[[Message], bool]:
    return lambda message: message.weight == weight


def _episodes(paste: Paste, errors: list[Message]) -> list[list[Message]]:
    episodes = [errors[:1]]
    for before, message in pairwise(errors):
        if progress_between(paste, before.line, message.line) >= WENT_ON:
            episodes.append([])
        episodes[-1].append(message)
    return episodes


def _fault(episode: list[Message], shortage: Message | None) -> Message | None:
    """An error of another kind, if it is the failure."""
    faults = [message for message in episode if message.weight == "fault"]
    known = _first(faults, lambda message: message.meaning)
    if shortage is None:
        return known or next(iter(faults), None)
    before = [message for message in episode[: episode.index(shortage)] if message.weight == "fault"]
    if shortage.pool == "gpu" and shortage.trait in ("outside", ""):
        # A kernel's own words are buffered, and may come out after the error that they caused.
        return _first(before if shortage.weight == "proof" else faults, lambda message: message.trait == "poison")
    if shortage.trait == "kill":  # a launcher kills the ranks that are left
        reason = _first(faults, lambda message: message.trait == "kill")
        return reason or next(iter(before), known if shortage.weight == "doubt" else None)
    return None


def _completed(first: Message, episode: list[Message]) -> Message:
    """One failure is often told in several messages, each with some of its figures."""
    message = first
    for other in episode:
        same_rank = None in (message.rank, other.rank) or message.rank == other.rank
        if other is first or other.pool != message.pool or not same_rank or other.trait == "kill":
            continue
        if (
            not _has_sizes(message)
            and _has_sizes(other)
            and (other.weight == message.weight or other.trait == message.trait)
        ):
            message = _filled(replace(other, weight=message.weight), message)
        elif other.speaker == message.speaker and _agree(message, other):
            # TensorFlow logs its figures first, but raises the error, with its traceback, later.
            message = replace(
                _filled(message, other), line=other.line if other.shape and not message.shape else message.line
            )
        elif message.trait == "kill" and other.trait == "limit":
            message = replace(other, weight=message.weight, meaning="")
    return message


def _has_sizes(message: Message) -> bool:
    return any(getattr(message, name) is not None for name in _SIZES)


def _agree(one: Message, other: Message) -> bool:
    pairs = [(getattr(one, name), getattr(other, name)) for name in (*_SIZES, "index")]
    return all(isclose(*pair, rel_tol=0.01) for pair in pairs if None not in pair)


def _filled(message: Message, other: Message) -> Message:
    missing = {name: getattr(other, name) for name in (*_SIZES, *_DETAILS, "rank") if getattr(message, name) is None}
    return replace(message, trait=message.trait or other.trait, **missing)
