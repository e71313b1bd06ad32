"""The command line: one file for each verb."""

import contextlib
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from whyoom import __version__, native
from whyoom.base.errors import NO_NATIVE_PART, TO_GET_THE_NATIVE_PART, CannotStart, WhyoomError, describe
from whyoom.cli import completion
from whyoom.cli.output import complain, even_if_closed
from whyoom.observe.supervisor import inherited

BAD_INPUT, OWN_ERROR_IN_RUN = 2, 125  # `run` passes on the job's status, so its own must be a rare one

VERBS = ("run", "fit", "fix", "sweep", "watch", "explain", "diff", "card", "causes")
_WITH_A_COMMAND = ("run", "fit", "fix", "sweep")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"whyoom {__version__}")
        if sys.platform == "linux" and not any(Path(native.FOLDER).glob("*.so")):
            complain(f"{NO_NATIVE_PART}, so it lacks its native part. {TO_GET_THE_NATIVE_PART}")
        raise typer.Exit


def _whyoom(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """A memory doctor for deep-learning training: where every byte went, why, and what fixes it."""


def _app(first_argument: str) -> typer.Typer:
    """Only the verb that is asked for is loaded, so that a pasted message does not wait for the rest."""
    app = typer.Typer(
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_whyoom)
    for name in (first_argument,) if first_argument in VERBS else VERBS:
        verb = getattr(import_module(f"whyoom.cli.{name}"), name)
        if name in _WITH_A_COMMAND:
            settings = {"allow_interspersed_args": False}
            app.command(cls=completion.VerbWithACommand, context_settings=settings, options_metavar="[OPTIONS] [--]")(
                verb
            )
        else:
            app.command()(verb)
    return app


def _flush() -> None:
    """Python would do so as it ends, and answer a full disk with a traceback and a status of its own."""
    if sys.stdout:
        with even_if_closed(sys.stdout):
            sys.stdout.flush()


def main() -> NoReturn:
    arguments = sys.argv[1:] or completion.words_so_far() or ["--help"]
    failed = OWN_ERROR_IN_RUN if arguments[0] == "run" else BAD_INPUT
    inherited.restore_locale()
    try:
        status = _app(arguments[0])(arguments, prog_name="whyoom", standalone_mode=False)
        _flush()
        sys.exit(status)
    except typer.TyperException as error:
        complain(error.format_message())
    except Exception as error:
        complain(describe(error))
        if isinstance(error, CannotStart) and arguments[0] == "run":
            sys.exit(error.status)
    with contextlib.suppress(WhyoomError):
        _flush()
    sys.exit(failed)
