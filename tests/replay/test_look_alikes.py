"""Healthy jobs that look like a fault for as long as they run, each beside the fault that it resembles."""

import pytest
from replays import place, replay

CAUSES = {
    "buffer.pops": [],
    "buffer.slices": [],
    "buffer.ring": [],
    "buffer.none": ["outputs-piled-up"],
    "object_buffer.pops": [],
    "object_buffer.none": ["host-object-leak"],
    "episodes.learns": [],
    "episodes.logs": ["graph-retained"],
    "episodes.hoards": ["graph-retained"],
    "resumed.in_each_step": [],
    "resumed.at_the_end": [],
    "resumed.only_a_number": ["checkpoint-copy"],
    "resumed.the_next_one": ["checkpoint-copy"],
}


@pytest.mark.parametrize("name", CAUSES)
def test_only_the_fault_is_named(name):
    assert (replay(name).outcome["status"], replay(name).causes) == ("finished", CAUSES[name])


def test_a_bound_that_memory_does_not_reach_is_named():
    result = replay("buffer.limited")

    assert (place(result.finding), result.finding["certainty"]) == (result.marked(), "likely")
    assert "lower-the-bound" in result.changes


def test_losses_that_may_yet_get_their_backward_pass_are_only_likely_waste():
    assert replay("episodes.logs").finding["certainty"] == "measured"
    assert replay("episodes.cut_short").finding["certainty"] == "likely"
