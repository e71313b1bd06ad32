"""Slow growth: its rate, where it leads, and the one warning while the job runs."""

import random

import pytest
from bench import MIB, STEADY, marked_line

from whyoom.ledger.trend import Point, steady

LEAK = """
    import itertools, sys, time, torch
    from parts import ByHand, batch, update, widening

    model, seen = widening(width=16, out=int(sys.argv[1])), []
    optimizer = ByHand(model)
    for step in itertools.count():
        outputs = model(batch(256))
        update(optimizer, outputs.mean())
        seen.append(outputs.detach())  # change this
        time.sleep(float(sys.argv[2]))
"""


def rise_of(size_at, steps=600):
    noise = random.Random(0)
    points = [Point(step, step / 10, step, size_at(step) + noise.randrange(MIB // 4)) for step in range(steps)]
    return steady(points, 4 * MIB)


@pytest.mark.parametrize(
    "size_at",
    [lambda step: step * MIB, lambda step: (step + step % 20 * 30) * MIB, lambda step: max(0, step - 400) * MIB],
    ids=["from the start", "under a sawtooth", "beginning late"],
)
def test_steady_growth_has_its_rate(size_at):
    rise = rise_of(size_at)

    assert rise.size / rise.steps == pytest.approx(MIB, rel=0.1)


@pytest.mark.parametrize(
    "size_at",
    [
        lambda step: 0,
        lambda step: min(step, 520) * MIB,
        lambda step: step % 20 * MIB,
        lambda step: (step > 300) * 900 * MIB,
        lambda step: int(500 * MIB * (1 - 0.98**step)),
    ],
    ids=["flat", "a buffer that has filled", "a sawtooth", "one jump", "a cache that settles"],
)
def test_what_levels_off_is_no_trend(size_at):
    assert rise_of(size_at) is None


def test_a_leak_is_found_while_it_is_small_with_the_step_at_which_it_would_end_the_job(bench):
    script = bench.script(LEAK)
    early = bench.run("--limit", "600MiB", "--steps", 150, script, 128, 0, env=STEADY)
    late = bench.run("--limit", "600MiB", script, 128, 0, env=STEADY)

    assert early.causes == ["outputs-piled-up"]
    assert early.finding["bytes"] < 20 * MIB
    assert early.finding["where"]["line"] == marked_line(script)
    assert "would be full near step" in early.finding["evidence"][-1]
    assert early.host["growth"]["bytes_per_step"] == pytest.approx(256 * 128 * 4, rel=0.1)
    assert early.host["growth"]["full_at_step"] == pytest.approx(late.outcome["steps"], rel=0.3)
    assert late.host["growth"]["full_at_step"] is None


def test_the_warning_comes_once_and_while_there_is_time(bench):
    result = bench.run("--limit", "700MiB", bench.script(LEAK), 1024, 0.025, env=STEADY)
    before_the_report = result.stderr.partition("Ran out of host memory")[0]

    assert result.outcome["status"] == "out_of_memory"
    assert before_the_report.count("would be full near step") == 1
    assert "fills by 1.0 MiB a step" in before_the_report


def test_a_second_climb_that_ends_a_little_higher_is_explained_by_the_first(bench):
    script = bench.script("""
        import time, numpy as np

        def first():
            rows = []
            for _ in range(30):
                rows.append(np.ones((1024, 1024))[0])

        def second():
            rows = []
            for _ in range(30):
                rows.append(np.ones((1024, 1024))[0])
            extra = b"x" * (4 << 20)
            time.sleep(0.4)

        first()
        second()
    """)

    assert bench.run(script, env=STEADY).causes == ["view-pins-storage"]
