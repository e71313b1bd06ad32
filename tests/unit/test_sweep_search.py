"""The search, shapes and fits of `whyoom sweep`, as pure functions."""

import csv
import math
import os
import random
import sys
from dataclasses import replace

import pytest
from bench import MIB

from whyoom.cli import main
from whyoom.experiments.sweep.account import account
from whyoom.experiments.sweep.grid import Axis, fill, parse_axes
from whyoom.experiments.sweep.growth import per_step
from whyoom.experiments.sweep.largest import Hunt
from whyoom.experiments.sweep.search import Verdict, best, next_to_try
from whyoom.experiments.sweep.shape import legs, line_through, shape_of
from whyoom.experiments.sweep.template import Template
from whyoom.observe.supervisor.supervise import Options
from whyoom.report.model import Growth, Outcome, Pool, Prediction, Report
from whyoom.report.model.sweep import Cell
from whyoom.report.rows.sweep import table, to_csv
from whyoom.trial.cache.fingerprint import fingerprint
from whyoom.trial.spec import Spec
from whyoom.trial.worker import Order


def search(values, verdict_of):
    tried = {}
    while (index := next_to_try(values, tried)) is not None:
        assert index not in tried
        tried[index] = verdict_of(values[index])
    return None if best(tried) is None else values[best(tried)], len(tried)


def within(low, high, multiple=1):
    return lambda value: (
        Verdict.UNKNOWN if value % multiple else Verdict.FITS if low <= value <= high else Verdict.TOO_LARGE
    )


def test_the_search_agrees_with_an_exhaustive_one_even_if_the_smallest_values_fail():
    chance = random.Random(1)
    for _ in range(2000):
        values = range(chance.randint(1, 9), chance.randint(10, 5000))
        values = values if chance.random() < 0.7 else sorted(chance.sample(values, min(len(values), 30)))
        high = int(2 ** chance.uniform(0, 13))
        verdict_of = within(chance.choice([0, int(high * chance.uniform(0, 0.5))]), high)
        found, trials = search(values, verdict_of)

        fitting = [value for value in values if verdict_of(value) is Verdict.FITS]
        is_narrow = fitting and fitting[-1] < 2 * fitting[0] and fitting[0] != values[0]
        assert found == max(fitting, default=None) or (is_narrow and found is None)
        assert trials <= 2 * math.log2(values[-1]) + 3


def test_a_short_list_is_searched_without_supposing_any_shape():
    chance = random.Random(2)
    for _ in range(500):
        verdicts = {2**power: chance.choice(list(Verdict)) for power in range(chance.randint(1, 8))}
        fitting = [value for value, verdict in verdicts.items() if verdict is Verdict.FITS]

        assert search(list(verdicts), verdicts.get)[0] == max(fitting, default=None)


@pytest.mark.parametrize("multiple", [2, 3, 4, 8])
def test_a_crash_is_not_taken_for_a_lack_of_memory(multiple):
    for high in range(48, 1000, 7):
        found, trials = search(range(1, 4097), within(1, high, multiple))

        assert found == high - high % multiple, high
        assert trials <= 45


def test_a_narrow_valley_between_two_powers_of_two_is_found():
    assert search(range(1, 4097), within(90, 110))[0] == 110


def cell(value, mebibytes, status="finished", growth=0, steps=10, name="batch"):
    size, lacking = int(mebibytes * MIB), "host" if status == "out_of_memory" else None
    pool = Pool("host", "node", 1000 * MIB, size, None, None, {"held": size})
    pool.growth = Growth(int(growth * MIB), None, None, None) if growth else None
    outcome = Outcome(status, 0, None, lacking, "measured", None, steps, 1.0, "")
    return Cell({name: str(value)}, Report(1, None, None, outcome, [pool], [], [], []))


def explained(*cells):
    (name,) = cells[0].values
    axis = Axis(name, [each.values[name] for each in cells])
    return account(Template([axis], ["job", f"{{{name}}}"], {}), list(cells), [], "folder", [])


@pytest.mark.parametrize(("status_above_16", "largest"), [("failed", None), ("out_of_memory", "16")])
def test_only_memory_settles_the_largest_value(status_above_16, largest, said):
    axis = Axis("batch", range(1, 129))
    hunt = Hunt(axis, {}, 0.1)
    while step := hunt.next_step():
        hunt.learn(step, cell(step.position + 1, 100, "finished" if step.position < 16 else status_above_16))
    cells = [hunt.cells[position] for position in sorted(hunt.cells)]
    (found,) = account(Template([axis], ["job", "{batch}"], {}), cells, [hunt], "folder", []).largest

    assert found.value == largest
    said(found.summary)


def test_a_value_that_fits_only_while_cut_short_is_not_the_answer(said):
    hunt, steps = Hunt(Axis("batch", range(1, 129)), {}, 0.1), []
    while step := hunt.next_step():
        batch = step.position + 1
        need = 10 * batch + 300 * step.whole
        steps.append(step)
        hunt.learn(step, cell(batch, min(need, 1000), "finished" if need <= 1000 else "out_of_memory"))

    assert hunt.answer + 1 == 60
    assert steps[-1] == (hunt.answer, True, True)
    said(hunt.summary())


def test_a_dense_range_is_searched_by_the_needs_and_states_its_tolerance(said):
    axis = Axis("tokens", range(1024, 131073))
    hunt, trials = Hunt(axis, {}, 0.1), 0
    while step := hunt.next_step():
        tokens, trials = axis.values[step.position], trials + 1
        need = 300 + tokens / 50
        tried = cell(tokens, min(need, 1000), "finished" if need <= 1000 else "out_of_memory", name="tokens")
        tried.report.pools[0].name = "cuda:0"
        tried.report.prediction = Prediction("t4", 1, need <= 1000, int(need * MIB), None, True, [], [])
        tried.report.prediction.verdict = "fits" if need <= 1000 else "does_not_fit"
        tried.report.prediction.ledger = None if need <= 1000 else {"held": int(need * MIB)}
        hunt.learn(step, tried)

    assert trials <= 6
    assert axis.values[hunt.answer] <= 30_000 < int(hunt.too_large()) <= axis.values[hunt.answer] * 1.01
    said(hunt.summary())


def test_shapes_are_told_through_noise():
    chance = random.Random(3)
    for _ in range(500):
        down, up = chance.randint(0, 4), chance.randint(0, 4)
        levels = [*range(100 * down, 0, -100), *[0] * chance.randint(1, 3), *range(100, 100 * up + 1, 100)]
        found = legs([1000 + level + chance.uniform(-10, 10) for level in levels], 24, 0.01)

        assert shape_of(found) == ("u" if down and up else "falls" if down else "rises" if up else "flat")
    assert shape_of(legs([100, 90, 80, 70], 24, 0)) == "falls"
    assert shape_of(legs([100, 200, 100], 24, 0)) == "irregular"


def test_a_fit_recovers_both_parts_and_states_its_error(said):
    chance = random.Random(4)
    for _ in range(200):
        fixed, slope, noise = chance.uniform(1e8, 1e10), chance.uniform(1e6, 1e8), chance.uniform(1, 1e6)
        values = [2**power for power in range(chance.randint(5, 9))]
        peaks = [fixed + slope * value + chance.uniform(-noise, noise) for value in values]
        line = line_through(values, peaks)

        assert (line.fixed, line.slope) == (pytest.approx(fixed, abs=2 * noise), pytest.approx(slope, abs=noise / 4))
        assert 0 < line.error <= 3 * noise
    assert line_through([1, 2], [5, 7]) == (3, 2, None)
    said(explained(*(cell(value, 100 + value**2) for value in (1, 10, 20))).curves[0].fit.summary)


def test_running_out_at_a_small_value_is_a_fall_and_a_crash_is_nothing():
    sweep = explained(cell(1, 300, "out_of_memory"), cell(2, 400), cell(4, 5, "failed"), cell(8, 600))

    assert (sweep.curves[0].shape, sweep.monotonic) == ("u", {"batch": False})
    assert [each.lowest for each in sweep.cells] == [False, True, False, False]
    assert explained(cell(2, 400), cell(4, 5, "failed"), cell(8, 600)).curves[0].shape == "rises"


def test_growth_in_a_cell_that_was_cut_short_is_compared_by_the_sample(said):
    sweep = explained(cell(1, 140, "stopped", growth=4), cell(4, 200, "stopped"), cell(64, 500, "stopped"))

    assert sweep.monotonic == {"batch": False}
    said(sweep.curves[0].explanation[0], table(sweep).rows[0][1:])
    assert [each.lowest for each in sweep.cells] == [False, True, False]


@pytest.mark.parametrize(
    ("floors", "rate"), [([0, 9, 11, 13], 2), ([0, 9, 9, 9], 0), ([0, 9, 11, 13, 13], 0), ([0, 9, 11], 0)]
)
def test_only_an_even_rise_after_the_first_step_is_growth(floors, rate):
    assert per_step([(step, floor * MIB) for step, floor in enumerate(floors)]) == rate * MIB


def test_no_field_of_the_csv_is_a_formula():
    values = ["=1+1", "@SUM(A1)", " +cmd", "-2+3", "a;=1", "\t=1", "-1.5", "plain"]
    rows = list(csv.reader(to_csv(explained(*(cell(value, 100, name="x") for value in values))).decode().splitlines()))

    assert [row[0] for row in rows] == ["x", "'=1+1", "'@SUM(A1)", "' +cmd", "'-2+3", "a;'=1", "?=1", "-1.5", "plain"]


def test_only_varied_names_are_replaced_and_only_once():
    assert fill('{a} {b} {c} ${a} {"a": {a}}', {"a": "{b}", "b": "2"}) == '{b} 2 {c} ${a} {"a": {b}}'
    assert [list(axis.values) for axis in parse_axes(["a=64,8", r"b=x\,y,w", "c=2..4"])] == [
        ["8", "64"],
        ["x,y", "w"],
        [2, 3, 4],
    ]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--vary n",
        "--vary n=1,,2",
        "--vary n=1,1.0",
        "--vary n=1 --vary n=2",
        "--vary n=9..1",
        "--vary n=1..5000",
        "--vary n=1 --vary m=1",
        "--vary n=1,65 --gpu t4:{n}",
        "--vary n=1..65 --largest n --gpu t4:{n}",
        "--vary n=1 --env A",
        "--vary n=1 --largest m",
        "--vary n=a,b --largest n",
        "--vary n=1 --margin 5%",
        "--vary n=1 --largest n --margin 0.1",
        "--vary n=1 --json a --csv a",
    ],
)
def test_bad_input_is_refused_before_anything_runs(options, tmp_path, monkeypatch, capsys, said):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it quotes the braces above
    monkeypatch.setattr(sys, "argv", ["whyoom", "sweep", *options.split(), "--", "true", "{n}"])
    with pytest.raises(SystemExit, match="2"):
        main()

    said(capsys.readouterr().err)
    assert not os.listdir(tmp_path)


def test_whatever_decides_a_cell_changes_its_fingerprint(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    files = [bench.script("1", name) for name in ("job.py", "package/model.py", "config.yaml", "named.txt")]
    command = ["python", "job.py", "--list=named.txt"]
    spec = Spec(command, Options(), None)
    order = Order(spec, {}, [], bench.folder)
    changes = [
        {"command": [*command, "-v"]},
        {"options": Options(limit=MIB)},
        {"options": Options(steps=5)},
        {"online": True},
    ]
    seen = [fingerprint(replace(order, spec=replace(spec, **change)), None) for change in changes]
    seen.append(fingerprint(replace(order, environment={"A": "1"}), None))
    for file in files:
        seen.append(fingerprint(order, None))
        file.write_text("2")
    seen.append(fingerprint(order, None))
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    seen.append(fingerprint(order, None))
    monkeypatch.setenv("SSH_TTY", "another")
    bench.script("", "train.log")

    assert len(set(seen)) == len(seen)
    assert fingerprint(order, None) == seen[-1]
