"""A memory doctor for deep-learning training.

The public surface is the command line, its JSON report, the recording, and the names in `__all__`: `record`,
`phase`, `why` and `load`, the report's types, and `WhyoomError`. In IPython, `%load_ext whyoom` adds `%%whyoom`.
No module is public, and each name is imported only when it is first used.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from whyoom.api.holders import why
    from whyoom.api.loading import load
    from whyoom.api.phases import phase
    from whyoom.api.recording import record
    from whyoom.base.errors import WhyoomError
    from whyoom.report.model import (
        Estimate,
        FailedOperator,
        Failure,
        Finding,
        Frame,
        Growth,
        Holder,
        Margin,
        ModuleUse,
        Option,
        Outcome,
        Pool,
        Prediction,
        Program,
        Ranks,
        Reading,
        Remedy,
        Report,
        Serving,
        Steering,
        Temporaries,
        Where,
    )

__version__ = "0.2.0"
__all__ = [
    "Estimate",
    "FailedOperator",
    "Failure",
    "Finding",
    "Frame",
    "Growth",
    "Holder",
    "Margin",
    "ModuleUse",
    "Option",
    "Outcome",
    "Pool",
    "Prediction",
    "Program",
    "Ranks",
    "Reading",
    "Remedy",
    "Report",
    "Serving",
    "Steering",
    "Temporaries",
    "Where",
    "WhyoomError",
    "load",
    "phase",
    "record",
    "why",
]

_HOMES = {
    "load": "api.loading",
    "phase": "api.phases",
    "record": "api.recording",
    "why": "api.holders",
    "WhyoomError": "base.errors",
}

if not TYPE_CHECKING:
    # The first import of the subpackage `record` binds its name here. Once that is past, the name is free.
    __import__("whyoom.record")
    globals().pop("record", None)

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'whyoom' has no attribute {name!r}")
        home = __import__(f"whyoom.{_HOMES.get(name, 'report.model')}", fromlist=[name])
        return globals().setdefault(name, getattr(home, name))

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]

    def load_ipython_extension(shell: object) -> None:
        """Called by `%load_ext whyoom`."""
        __import__("whyoom.api.magic", fromlist=["register"]).register(shell)
