"""Errors that the user can act on. Each is printed as one line."""


class WhyoomError(Exception):
    """Bad input, or something that whyoom needs and does not have."""


class CannotStart(WhyoomError):
    """The job's command cannot be run. `status` is the one that a shell would give."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
