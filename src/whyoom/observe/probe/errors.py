"""What may be recorded of an exception. Its text can hold secrets, so only known phrases of it are kept."""

from __future__ import annotations

from ...record.terms import ERROR_PHRASES

MOST_CAUSES = 8


def describe(error: BaseException) -> list[dict[str, object]]:
    """The error, and then those that led to it."""
    described: list[dict[str, object]] = []
    cause: BaseException | None = error
    while cause is not None and len(described) < MOST_CAUSES:
        text = " ".join([argument.lower() for argument in cause.args if type(argument) is str])
        types = [f"{kind.__module__}.{kind.__name__}" for kind in type(cause).__mro__ if kind not in Exception.__mro__]
        described.append({"types": types, "phrases": [phrase for phrase in ERROR_PHRASES if phrase in text]})
        cause = cause.__cause__ or cause.__context__
    return described
