"""A replay buffer that is too large gets its full size, and a length with which it fits."""

import re

import pytest
from bench import JOBS, STEADY, cuda_python, marked_line

BUFFERS = JOBS / "faulty" / "replay_buffers.py"
FULL_SIZE = "4.88 GiB"  # 10,000 pairs of frames
LIMIT = ["--limit", "600MiB"]


def advised(result):
    return int(re.search(r"to about ([\d,]+)", result.finding["fix"])[1].replace(",", ""))


@pytest.mark.parametrize(
    "kind", ["deque", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("numpy", "torch"))]
)
def test_the_length_that_is_advised_fits(bench, kind):
    result = bench.run(*LIMIT, BUFFERS, kind, 10_000, 2500, env=STEADY)
    length = advised(result)
    followed = bench.run(*LIMIT, BUFFERS, kind, length, length // 3, env=STEADY)

    assert result.causes == ["giant-tensor", "host-limit"]
    assert FULL_SIZE in result.finding["summary"]
    assert "capacity" in result.finding["where"]["source"]
    assert length > 400
    assert (followed.outcome["status"], followed.causes) == ("finished", [])


@pytest.mark.parametrize("kind", ["torch", pytest.param("deque", marks=pytest.mark.slow)])
def test_it_is_found_long_before_it_is_full(bench, kind):
    result = bench.run("--limit", "2GiB", "--steps", 200, BUFFERS, kind, 10_000, 2500, env=STEADY)

    assert (result.outcome["status"], result.causes) == ("stopped", ["giant-tensor"])
    assert result.finding["certainty"] == "likely"
    assert result.finding["where"]["line"] == marked_line(BUFFERS, f"# {kind}")
    assert 2500 < advised(result) < 4096


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "capacity", "steps"),
    [("sparse", 10_000, 2500), ("deque", 2000, 2500), ("numpy", 2000, 2500), ("deque", 10_000, 100)],
    ids=["not filling", "a deque with room", "arrays with room", "finished"],
)
def test_a_buffer_that_will_not_overflow_is_no_finding(bench, kind, capacity, steps):
    assert bench.run("--limit", "2GiB", "--steps", 200, BUFFERS, kind, capacity, steps, env=STEADY).causes == []


@pytest.mark.slow
def test_a_job_that_is_killed_while_it_zeroes_the_buffer(bench):
    result = bench.run("--limit", "2GiB", BUFFERS, "zeroed", 10_000, 1, env=STEADY)

    assert result.causes == ["giant-tensor", "host-limit"]
    assert FULL_SIZE in result.finding["summary"]


@pytest.mark.slow
def test_a_deque_of_python_objects(bench):
    result = bench.run("--limit", "500MiB", BUFFERS, "numbers", 1_000_000, 20_000, env=STEADY)

    assert (result.finding["cause"], result.finding["holder"]) == ("giant-tensor", "memory.transitions")
    assert 10_000 < advised(result) < 40_000  # an item takes 8 KiB


@pytest.mark.slow
def test_a_deque_on_a_card(bench):
    result = bench.run("--gpu", "t4", "--gpu-memory", "1GiB", cuda_python(), BUFFERS, "card", 10_000, 600)

    assert result.causes == ["giant-tensor"]
    assert FULL_SIZE in result.finding["summary"]
    assert 1000 < advised(result) < 2048
