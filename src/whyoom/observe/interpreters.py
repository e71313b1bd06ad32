"""What a command line says of the Python that it starts."""

import re

_PYTHON = re.compile(r"(^|/)python[\d.]*$")


def flag_against_the_probe(command: list[str]) -> str | None:
    """One under which Python ignores PYTHONPATH, or does not import `sitecustomize`."""
    flags = [word for word in command[1:3] if word in ("-I", "-E", "-S")]
    return flags[0] if flags and _PYTHON.search(command[0]) else None
