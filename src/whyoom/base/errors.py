"""Errors that the user can act on. Each is printed as one line."""

import os

NO_NATIVE_PART = "whyoom was installed without a C compiler"
TO_GET_THE_NATIVE_PART = (
    "Install its wheel, which needs no compiler: `make wheel` builds it in a clone, on this machine or another"
)


class WhyoomError(Exception):
    """Bad input, or something that whyoom needs and does not have."""


class CannotStart(WhyoomError):
    """The job's command cannot be run. `status` is the one that a shell would give."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def describe(error: Exception) -> str:
    """One line for any failure of whyoom's own."""
    if isinstance(error, WhyoomError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"a fault in whyoom: {whereabouts(error)}"


def whereabouts(error: Exception) -> str:
    from traceback import extract_tb

    frame = extract_tb(error.__traceback__)[-1]
    return f"{error!r} at {os.path.basename(frame.filename)}:{frame.lineno}"
