"""Today's probe and virtual card still yield the evidence for each cause on a GPU, and for each verdict."""

import pytest
from cases import CASES
from evidence import assert_found_again, causes_under
from replays import replay


@pytest.mark.parametrize("cause", causes_under("cuda"))
def test_a_cause_is_found_again(bench, cause):
    assert_found_again(bench, cause)


@pytest.mark.parametrize(
    "name", ["lacking_an_operator", "indices_read_as_a_number", "without_a_step", "outlives_refusals", "pins_too_much"]
)
def test_a_verdict_is_reached_again(bench, name):
    live, stored = CASES[f"gpu.{name}"].run(bench), replay(f"gpu.{name}")

    assert live.report["prediction"]["verdict"] == stored.prediction["verdict"]
    assert live.outcome["ran_out_of"] == stored.outcome["ran_out_of"]
    assert len(live.report["prediction"]["failed_operators"]) == len(stored.prediction["failed_operators"])


@pytest.mark.slow
def test_pinned_memory_is_shared_as_the_drivers_is(bench):
    assert CASES["gpu.pinned_outputs"].run(bench).printed >= 800 * 1024
