"""What each file in `causes` declares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from whyoom.diagnose.change import Change
from whyoom.diagnose.finding import Finding, Kind
from whyoom.record.shows import Shows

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
