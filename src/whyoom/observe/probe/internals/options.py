"""Reads and sets the job's own command-line options, in argparse, click and Hydra."""

from __future__ import annotations

import functools
import sys

from .imports import when_imported

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Option = dict[str, object]  # as `record.trace.JobOption`

VALUE = "{}"  # its place in an option's words
_SCRIPTS = ("training_script_args", "user_args")  # what torchrun, accelerate and deepspeed call the job's arguments


def read(found: Callable[[Option], None]) -> None:
    """Only switches, whole numbers and choices are read, since text may be a secret."""

    def note(options: Iterator[Option]) -> None:
        for option in options:
            is_a_figure = type(option["value"]) in (bool, int)
            if is_a_figure or option["choices"]:
                found(option)

    def parsed(parser: Any, parse: Callable[..., Any], args: Any, namespace: Any) -> Any:
        result = parse(parser, args, namespace)
        if not _is_hydras(parser):
            note(_of_argparse(parser, result[0]))
        return result

    def clicked(command: Any, parse: Callable[..., Any], context: Any, args: list[str]) -> Any:
        result = parse(command, context, args)
        note(_of_click(command, context.params))
        return result

    def watch_hydra(module: Any) -> None:
        run_job = module.run_job

        @functools.wraps(run_job)
        def watched(*args: Any, **kwargs: Any) -> Any:
            if "config" in kwargs:
                settings = sys.modules["omegaconf"].OmegaConf.to_container(kwargs["config"], resolve=False)
                note(_of_hydra({key: value for key, value in settings.items() if key != "hydra"}))
            return run_job(*args, **kwargs)

        module.run_job = watched

    _intercept(parsed, clicked)
    when_imported("hydra.core.utils", watch_hydra)


def add(words: list[str], added: Callable[[], None]) -> None:
    """As if they ended the job's command line. A launcher or a shell script in front of it makes no difference."""
    flag = words[0].partition("=")[0]

    def parsed(parser: Any, parse: Callable[..., Any], args: Any, namespace: Any) -> Any:
        if flag in parser._option_string_actions:
            added()
            return parse(parser, _joined(sys.argv[1:] if args is None else list(args), words), namespace)
        result = parse(parser, args, namespace)
        if _is_hydras(parser) and not flag.startswith("-"):
            added()
            result[0].overrides += words
        return result

    def clicked(command: Any, parse: Callable[..., Any], context: Any, args: list[str]) -> Any:
        if any(flag in parameter.opts for parameter in command.params):
            added()
            args = _joined(args, words)
        return parse(command, context, args)

    _intercept(parsed, clicked)


def _intercept(parsed: Callable[..., Any], clicked: Callable[..., Any]) -> None:
    def change_argparse(module: Any) -> None:
        parse = module.ArgumentParser.parse_known_args

        @functools.wraps(parse)
        def intercepted(parser: Any, args: Any = None, namespace: Any = None) -> Any:
            if any(action.dest in _SCRIPTS for action in parser._actions):
                return parse(parser, args, namespace)
            return parsed(parser, parse, args, namespace)

        module.ArgumentParser.parse_known_args = intercepted

    def change_click(module: Any) -> None:
        parse = module.Command.parse_args
        module.Command.parse_args = functools.wraps(parse)(lambda self, ctx, args: clicked(self, parse, ctx, args))

    when_imported("argparse", change_argparse)
    when_imported("click.core", change_click)


def _joined(args: list[str], words: list[str]) -> list[str]:
    end = args.index("--") if "--" in args else len(args)
    return [*args[:end], *words, *args[end:]]


def _is_hydras(parser: Any) -> bool:
    return "--hydra-help" in parser._option_string_actions


def _option(name: str, words: list[str], value: object, choices: Any = ()) -> Option:
    known = [choice for choice in choices if type(choice) is str] if isinstance(choices, (list, tuple)) else []
    if type(value) not in (bool, int) and not (type(value) is str and value in known):
        value = None
    return {"name": name, "words": words, "value": value, "choices": known}


def _of_argparse(parser: Any, namespace: Any) -> Iterator[Option]:
    for action in parser._actions:
        if not action.option_strings or action.const is False:
            continue
        flag, value = max(action.option_strings[:2], key=_is_the_plain_form), getattr(namespace, action.dest, None)
        if action.nargs == 0:
            yield _option(action.dest, [flag], bool(value) if action.const is True else value)
        elif action.nargs in (None, "?"):
            yield _option(action.dest, [flag, VALUE], value, action.choices)


def _is_the_plain_form(flag: str) -> bool:
    return flag.startswith("--") and not flag.startswith("--no-")


def _of_click(command: Any, values: dict[str, object]) -> Iterator[Option]:
    for parameter in command.params:
        if parameter.param_type_name == "option":
            flag = max(parameter.opts, key=_is_the_plain_form)
            words = [flag] if parameter.is_flag else [flag, VALUE]
            yield _option(parameter.name, words, values.get(parameter.name), getattr(parameter.type, "choices", ()))


def _of_hydra(settings: dict[str, object], prefix: str = "") -> Iterator[Option]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _of_hydra(value, f"{prefix}{key}.")
        else:
            yield _option(f"{prefix}{key}", [f"{prefix}{key}={VALUE}"], value)
