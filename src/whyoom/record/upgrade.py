"""Fills in what an earlier release did not record, so that nothing after the reader has to know of it."""

import re

from whyoom.record.events import Holding


def name_holder(holding: Holding) -> None:
    """The first release recorded only the text of a holder's chain, such as `step → kept in collect()["loss"]`."""
    if holding.name or not holding.holder or holding.role == "garbage":
        return
    innermost = holding.holder.rpartition("→ ")[2]
    holding.variable = re.split(r"[^\w.]", innermost)[0].strip(".")
    without_function = holding.holder.rsplit(" in ", 1)[0]
    holding.name = re.split(r"\W+", re.sub(r"\W+$", "", without_function))[-1]
