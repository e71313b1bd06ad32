"""How to make IPython let go of what it keeps."""

import re
from collections.abc import Sequence

from whyoom.record.terms import LAST_TRACEBACK

MOST_NAMED = 3


def letting_go(holders: Sequence[str]) -> list[str]:
    """`holders` are chains that start at `Out[3]`, `_` or the last traceback."""
    numbers = list(dict.fromkeys(found[1] for holder in holders if (found := re.match(r"Out\[(\d+)\]", holder))))
    cures = []
    if 0 < len(numbers) <= MOST_NAMED:
        commands = " and ".join(f"`%xdel _{number}`" for number in numbers)
        cures.append(f"{commands}, or `%reset -f out` for every result")
    elif any(not holder.startswith(LAST_TRACEBACK) for holder in holders):
        cures.append("`%reset -f out`")
    if any(holder.startswith(LAST_TRACEBACK) for holder in holders):
        cures.append("replace the traceback with a small one: run `1/0`, and then `import gc; gc.collect()`")
    return cures
