"""What whyoom says of each recording. After a change, `make snapshots` writes them anew: read the diff."""

import pytest
import recordings
from bench import contract
from cases import CASES
from coverage_of_causes import COVERAGE
from replays import replay

from whyoom.diagnose.causes import CAUSES


@pytest.mark.parametrize("name", CASES)
def test_report(name, snapshot):
    result = replay(name)

    assert result.fingerprint == recordings.fingerprint(name), f"its job has changed: make record CASES={name}"
    contract().validate(result.report)
    assert result.stdout == snapshot


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_found_in_two_idioms_and_not_in_a_look_alike(cause):
    first, second, healthy = map(replay, COVERAGE[cause])

    assert first is not second
    assert cause in first.causes and cause in second.causes
    assert (healthy.outcome["status"], healthy.causes) == ("finished", [])
