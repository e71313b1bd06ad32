"""When a trial may end early: its cycles, what lies ahead in its loops, and how its ranks and its tree agree."""

import random
import sys
import textwrap
from types import SimpleNamespace

import pytest
from bench import MIB

from whyoom.observe.probe.repeats import agreement, rhythm
from whyoom.observe.probe.repeats.conditions import Survey
from whyoom.observe.probe.repeats.counters import Counters
from whyoom.observe.probe.repeats.loops import is_nothing_ahead
from whyoom.observe.probe.repeats.scopes import Scope
from whyoom.observe.probe.repeats.sources import Sources
from whyoom.observe.probe.repeats.stack import Frame
from whyoom.record.events import CardUsage, Sample, Usage
from whyoom.trial.repetition import Repetition

TIME, EVERY = 2000, 13  # in steps: what a trial has room for, and between its checks
PREAMBLE = """
import itertools, math, types
args = types.SimpleNamespace(every=300, last=400, dry_run=False, never=10**9)
def rare(): pass
def now_and_then(count, every=300):
    if count % every == 0:
        rare()
class Callback:
    def __init__(self, every): self.every = every
    def after(self, count):
        if not count % self.every:
            rare()
class Opaque:
    every = property(lambda self: 300)
def stream():
    while True:
        yield 1
def some():
    yield from range(700)
"""


class Stop(Exception):
    pass


def stopped_at(folder, job):
    """The step at which it would be stopped if its memory always repeated; None if at its end, or at the trial's."""
    file = folder / "job.py"
    file.write_text(PREAMBLE + textwrap.dedent(job))
    sources, counters, state = Sources(), Counters(), SimpleNamespace(steps=0, stopped_at=None)

    def step():
        state.steps += 1
        if state.steps == TIME:
            raise Stop
        if state.steps % EVERY:
            return
        frames, frame = [], sys._getframe(1)
        while frame.f_code.co_filename == str(file):
            frames.append(Frame(frame.f_code, frame.f_lineno, Scope(dict(frame.f_locals), frame.f_globals)))
            frame = frame.f_back
        survey = Survey(sources, counters, frames, (__file__,))
        survey.locate(state.steps, state.steps, 1, TIME - state.steps)
        if is_nothing_ahead(survey):
            state.stopped_at = state.steps
            raise Stop

    try:
        exec(compile(file.read_text(), str(file), "exec"), {"step": step})
    except Stop:
        return state.stopped_at
    return None


@pytest.mark.parametrize(
    "job",
    [
        "while True: step()",
        "for _ in range(10**6): step()",
        "for count in itertools.count(): step()",
        "for batch in stream(): step()",
        "batches = stream()\nfor count, batch in enumerate(batches): step()",
        "for batch in itertools.cycle([1]): step()",
        "data = [0] * 5000\nfor epoch in range(3):\n  for batch in data: step()",
        "count = 0\nwhile count < args.never:\n  step(); count += 1",
        "for count in itertools.count():\n  step()\n  if count >= args.never or args.dry_run: break",
        "for count in range(1, 10**6):\n  step(); now_and_then(count, 50_000)",
        "def train():\n  for _ in range(args.never): step()\ntrain()",
    ],
)
def test_a_loop_with_no_end_in_reach_is_stopped_at_once(job, tmp_path):
    assert stopped_at(tmp_path, job) <= 3 * EVERY


@pytest.mark.parametrize(
    "job",
    [
        "for _ in range(1500): step()",
        "for count in range(10**6, 10**6 + 1500): step()",
        "for epoch in range(15):\n  for _ in range(100): step()",
        "for _ in range(300): step()\nfor _ in range(300): step()",
        "for batch in some(): step()",
        "batches = some()\nwhile True:\n  try: next(batches)\n  except StopIteration: break\n  step()",
        "for count in itertools.count():\n  step()\n  if count >= args.last: break",
        "seen = 0\nwhile seen < 100_000:\n  step(); seen += 256",
        "for epoch in range(5):\n  for count in range(10**6):\n    step()\n    if count == 99: break",
        "done = False\nfor count in range(10**6):\n  step(); done = str(count) == '700'\n  if done: break",
        "[step() for _ in range(700)]",
        "def steps():\n  while True:\n    step(); yield\nfor _ in zip(range(700), steps()): pass",
        "options = Opaque()\nfor count in range(10**6):\n  step()\n  if count % options.every == 0: rare()",
    ],
)
def test_a_job_that_ends_in_time_or_is_not_understood_is_left_alone(job, tmp_path):
    assert stopped_at(tmp_path, job) is None


@pytest.mark.parametrize(
    "body",
    [
        "if count % 300 == 0: rare()",
        "is_due = (count + 1) % args.every == 0",
        "if count == 300: rare()",
        "if count in (5, 300): rare()",
        "width = 4096 if count > 300 else 128",
        "width = 128 * (1 + count // 300)",
        "if count * 256 % (300 * 256) == 0: rare()",
        "now_and_then(count)",
        "now_and_then(int(str(count)), every=args.every)",
        "for each in callbacks: each.after(count)",
    ],
)
def test_what_comes_now_and_then_is_waited_for(body, tmp_path):
    job = f"callbacks = [Callback(300), Callback(1)]\nfor count in range(1, 10**6):\n  step()\n  {body}"

    assert 300 < stopped_at(tmp_path, job) < 700


@pytest.mark.parametrize(
    ("job", "earliest"),
    [
        ("while True:\n  for _ in range(300): step()", 600),
        ("for epoch in range(1000):\n  for _ in range(300): step()", 600),
        ("for epoch in range(1000):\n  for batch in some(): step()", 1400),
        ("for epoch in range(1000):\n  for _ in range(50): step()\n  if epoch % 10 == 9: rare()", 500),
    ],
)
def test_the_end_of_an_epoch_is_waited_for(job, earliest, tmp_path):
    assert earliest <= stopped_at(tmp_path, job) < 2.2 * earliest


def period_of(passes):
    """Each is a shape and its bytes."""
    found = rhythm.Rhythm()
    for shape, size in passes:
        found.add(SimpleNamespace(site=1, training=True, input_shape=shape, devices=size, floor=0), 0)
    return found.period()


def test_only_a_whole_cycle_with_every_shape_repeats():
    chance = random.Random(1)

    assert period_of([(8, 5), *[(8, 9)] * 20]) == 1
    assert period_of([(8, 1), (8, 2), (3, 2)] * 10) == 3
    assert period_of([(8, 1000 + step) for step in range(100)]) == 0
    assert period_of([(8, 1000 + step // 40) for step in range(100)]) == 0
    assert period_of([(7, 9), *[(8, 9)] * 99]) == 0
    assert not any(period_of([(chance.choice([7, 8, 8]), 9) for _ in range(80)]) for _ in range(200))


def test_ranks_that_drift_apart_settle_on_one_step(tmp_path, monkeypatch):
    monkeypatch.setenv(agreement.FOLDER, str(tmp_path))
    chance = random.Random(2)
    for port in range(20):
        monkeypatch.setenv("MASTER_PORT", str(port))
        steps, ready_at, agreed = [0] * 3, [chance.randint(1, 20) for _ in range(3)], {}
        while len(agreed) < 3:
            rank = chance.choice([each for each in range(3) if each not in agreed])
            steps[rank] += 1
            assert steps[rank] < 200
            if agreement.is_agreed(rank, 3, steps[rank], steps[rank] >= ready_at[rank]):
                agreed[rank] = steps[rank]

        assert len(set(agreed.values())) == 1
        assert agreed[0] > max(ready_at)


@pytest.mark.parametrize(
    ("repeating", "on_the_host", "on_the_card", "ends"),
    [((1, 2), 0, 0, True), ((1,), 0, 0, False), ((1, 2), MIB // 4, 0, False), ((1, 2), 0, 1, False)],
)
def test_every_process_on_a_card_must_repeat_and_nothing_may_grow(repeating, on_the_host, on_the_card, ends, tmp_path):
    for pid in repeating:
        (tmp_path / f"{pid}.repeats").write_text("2.0")
    repetition, answers = Repetition(tmp_path, 120), []
    for count in range(1, 30):
        sample = Sample(count / 5, [Usage(1, 500 * MIB + count * on_the_host, 0, 0, 0, 0, 0, False)], 0, 0)
        card = CardUsage("0", "t4", 16000 * MIB, (900 + count * on_the_card) * MIB, {1: 0, 2: 0})
        answers.append(repetition.is_reached(sample, [card]))

    assert any(answers) == ends
