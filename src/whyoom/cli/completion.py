"""What Tab offers in a shell, beyond the verbs and options that Typer knows by itself."""

import os
from collections.abc import Callable, Iterable
from typing import Any

import typer
from typer.core import TyperCommand

_ASKED = "_WHYOOM_COMPLETE"
_LINE_IN_BASH, _LINE_IN_OTHERS = "COMP_WORDS", "_TYPER_COMPLETE_ARGS"


def words_so_far() -> list[str]:
    """The arguments that a shell wants completed. There are none in an ordinary run."""
    if not os.environ.get(_ASKED):
        return []
    line = os.environ.get(_LINE_IN_BASH) or os.environ.get(_LINE_IN_OTHERS, "")
    return line.split()[1:]


def _job_has_begun(context: typer.Context) -> bool:
    return bool(context.params.get("command"))


class VerbWithACommand(TyperCommand):
    """What follows the job's first word is the job's, so the shell is left to offer files there."""

    def shell_complete(self, ctx: Any, incomplete: str) -> list[Any]:
        return [] if _job_has_begun(ctx) else super().shell_complete(ctx, incomplete)


def one_of(names: Iterable[str]) -> Callable[[typer.Context], list[str]]:
    """For an option's `autocompletion`."""

    def offer(context: typer.Context) -> list[str]:
        return [] if _job_has_begun(context) else list(names)

    return offer
