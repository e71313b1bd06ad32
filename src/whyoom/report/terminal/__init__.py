"""The reports on a terminal, and their one way there."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from rich.console import Console
from rich.text import Text

LEAST_WIDTH, MOST_WIDTH = 60, 100
_ASCII = str.maketrans({"█": "#", "×": "x", "→": "->", "…": "...", **dict(zip("▁▂▃▄▅▆▇", "__--==#", strict=True))})


def display(lines: Callable[[int], Iterable[Text]], stream: TextIO) -> None:
    """`lines` is given the width."""
    fancy, width = takes_colour(stream), MOST_WIDTH
    if stream.isatty():
        columns = os.get_terminal_size(stream.fileno()).columns or shutil.get_terminal_size().columns
        width = max(LEAST_WIDTH, min(MOST_WIDTH, columns))
    console = Console(
        force_terminal=fancy, color_system="standard" if fancy else None, soft_wrap=True, force_jupyter=False
    )
    with console.capture() as capture:
        for line in lines(width):
            console.print(line)
    write(capture.get(), stream)


def parted(*sections: Iterable[Text]) -> Iterator[Text]:
    """With a blank line between those that are not empty."""
    for number, lines in enumerate(filter(None, map(list, sections))):
        yield from [Text(), *lines] if number else lines


def takes_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(text: str, stream: TextIO) -> None:
    stream.write(encodable(text, stream))
    stream.flush()


def encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "ascii"
    if encoding.lower().startswith("utf"):
        return text
    return text.translate(_ASCII).encode(encoding, "replace").decode(encoding)
