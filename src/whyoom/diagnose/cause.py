"""What each file in `causes` declares, and the names that it needs for that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from whyoom.diagnose.change import Change, remedy, setting
from whyoom.diagnose.evidence.pool import Evidence
from whyoom.diagnose.evidence.text import TextEvidence
from whyoom.diagnose.finding import Figures, Finding, Holder, Kind, need, unless_bounded
from whyoom.record.shows import Shows

__all__ = ["Cause", "Change", "Evidence", "Figures", "Finding", "Holder", "Shows", "TextEvidence"]
__all__ += ["need", "remedy", "setting", "unless_bounded"]

Test = Callable[[Any], Iterator[Finding]]
SomeTest = TypeVar("SomeTest", bound=Test)


@dataclass
class Cause:
    module: str  # its `__name__`, which gives the cause its name and its documentation
    kind: Kind
    cure: list[Change]  # unless a finding names changes of its own
    is_a_leak: bool = False  # it goes on for as long as the job does, so it is reported while it is small
    tests: list[tuple[Shows, Test]] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.module.rpartition(".")[2].replace("_", "-")

    def given(self, needs: Shows) -> Callable[[SomeTest], SomeTest]:
        """Declares a test, which the engine runs on every input that shows all of `needs`."""

        def declare(test: SomeTest) -> SomeTest:
            self.tests.append((needs, test))
            return test

        return declare
