"""The options that the verbs which run a job have in common."""

import os
from pathlib import Path
from typing import Annotated

import typer

from whyoom.base.card_names import card_named, split_count
from whyoom.base.cards import CARDS
from whyoom.base.errors import WhyoomError
from whyoom.base.units import MIB, format_size, parse_duration, parse_size
from whyoom.cli.completion import one_of
from whyoom.observe.remedies import REMEDIES
from whyoom.observe.supervisor.supervise import Options
from whyoom.record import card_file
from whyoom.record.events import VirtualCard
from whyoom.trial.sandbox.choice import Mechanism
from whyoom.trial.spec import Spec, default_seconds

CommandArgument = Annotated[
    list[str] | None, typer.Argument(metavar="COMMAND", help="A leading x.py runs under `python`.")
]
LimitOption = Annotated[str | None, typer.Option(metavar="SIZE", help="Kill the job when its host memory passes SIZE.")]
StepsOption = Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop the job after N steps.")]
DurationOption = Annotated[
    str | None,
    typer.Option("--for", metavar="DURATION", help="Stop it after that long, as in 90s. A trial gets up to 2m."),
]
RemedyOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help=f"Apply a remedy: {', '.join(REMEDIES)}; or none. Repeatable.",
        autocompletion=one_of([*REMEDIES, "none"]),
    ),
]
SandboxOption = Annotated[Mechanism | None, typer.Option(help="How your files are kept from a trial. [default: auto]")]
OnlineOption = Annotated[bool, typer.Option("--online", help="Let a trial read from the network.")]
AllRanksOption = Annotated[bool, typer.Option("--all-ranks", help="On many virtual cards, leave no rank out.")]
GpuOption = Annotated[
    str | None,
    typer.Option(
        metavar="CARD[:COUNT]", help="Use virtual cards: 4090, h100:8, a card's file, ...", autocompletion=one_of(CARDS)
    ),
]
GpuMemoryOption = Annotated[str | None, typer.Option(metavar="SIZE", help="Give the virtual card another capacity.")]


def size_of(option: str, text: str) -> int:
    size = parse_size(text)
    if size < MIB and text.strip().replace(".", "").isdigit():
        raise WhyoomError(f"{option} {text} would be {format_size(size)}; add a unit, as in {text.strip()}GiB")
    return size


def limit_of(text: str | None) -> int | None:
    return None if text is None else size_of("--limit", text)


def card_of(gpu: str | None, memory: str | None) -> VirtualCard | None:
    if gpu is None:
        refuse_without_a_card("--gpu-memory", memory)
        return None
    name, count = split_count(gpu)
    described = card_file.read(Path(name)) if _is_a_file(name) else None
    name = name if described else card_named(name)
    card = described or CARDS[name]
    total = card.total if memory is None else size_of("--gpu-memory", memory)
    return VirtualCard(name, total, card.context, count, described)


def _is_a_file(name: str) -> bool:
    """A card's name keeps its meaning beside a file that is called the same."""
    return "/" in name or name.endswith(".toml") or (name not in CARDS and os.path.isfile(name))


def refuse_without_a_card(option: str, given: object) -> None:
    if given:
        raise WhyoomError(f"{option} is for a virtual card; name one too, as in --gpu a100-40gb")


def seconds_of(duration: str | None, card: VirtualCard | None) -> float:
    """For a trial."""
    return default_seconds(card) if duration is None else parse_duration(duration)


def spec_of(
    command: list[str],
    options: Options,
    card: VirtualCard | None,
    sandbox: Mechanism | None,
    online: bool,
    all_ranks: bool,
    duration: str | None,
) -> Spec:
    all_ranks |= options.limit is not None  # a limit is for all of them together
    return Spec(
        command, options, card, sandbox or Mechanism.AUTO, online, all_ranks=all_ranks, until_repeated=duration is None
    )
