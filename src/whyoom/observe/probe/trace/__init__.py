"""Only for `whyoom fit`, on a virtual card: traces a job's allocations, kernels and calls, to predict plans from.

`record/trace.py` describes the files.
"""

from __future__ import annotations

from ..internals import options
from ..internals.imports import when_imported


def install() -> None:
    found: dict[object, dict[str, object]] = {}
    options.read(lambda option: found.update({option["name"]: option}))

    def begin(torch: object) -> None:
        from .tracer import Tracer

        Tracer(found)

    when_imported("torch", begin)
