"""`whyoom sweep`: its search, shapes and fits as pure functions, and then whole sweeps of cheap jobs."""

import contextlib
import csv
import importlib.util
import json
import math
import os
import py_compile
import random
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from bench import JOBS, MIB, STEADY, WHYOOM, require, wait_until
from whyoom.experiments.fix.trials import Bounds
from whyoom.experiments.sweep.order import Order

from whyoom.cli import main
from whyoom.experiments.sweep.account import account
from whyoom.experiments.sweep.grid import Axis, fill, parse_axes
from whyoom.experiments.sweep.growth import per_step
from whyoom.experiments.sweep.largest import Hunt
from whyoom.experiments.sweep.search import Verdict, best, next_to_try
from whyoom.experiments.sweep.shape import legs, line_through, shape_of
from whyoom.experiments.sweep.template import Template
from whyoom.observe.supervisor.supervise import Options
from whyoom.report.model import Growth, Outcome, Pool, Report
from whyoom.report.model.sweep import Cell
from whyoom.report.rows.sweep import table, to_csv
from whyoom.trial.cache.fingerprint import fingerprint
from whyoom.trial.sandbox import Plan

VALLEY = JOBS / "valley.py"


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
def test_only_memory_settles_the_largest_value(status_above_16, largest):
    axis = Axis("batch", range(1, 129))
    hunt = Hunt(axis, {}, 0.1)
    while step := hunt.next_step():
        hunt.learn(step, cell(step.position + 1, 100, "finished" if step.position < 16 else status_above_16))
    cells = [hunt.cells[position] for position in sorted(hunt.cells)]
    (found,) = account(Template([axis], ["job", "{batch}"], {}), cells, [hunt], "folder", []).largest

    assert (found.value, "confirmed" in found.summary) == (largest, largest is not None)


def test_a_value_that_fits_only_while_cut_short_is_not_the_answer():
    hunt, steps = Hunt(Axis("batch", range(1, 129)), {}, 0.1), []
    while step := hunt.next_step():
        batch = step.position + 1
        need = 10 * batch + 300 * step.whole
        steps.append(step)
        hunt.learn(step, cell(batch, min(need, 1000), "finished" if need <= 1000 else "out_of_memory"))

    assert hunt.answer + 1 == 60
    assert steps[-1] == (hunt.answer, True, True)
    assert "90 fitted at first" in hunt.summary()


def test_shapes_are_told_through_noise():
    chance = random.Random(3)
    for _ in range(500):
        down, up = chance.randint(0, 4), chance.randint(0, 4)
        levels = [*range(100 * down, 0, -100), *[0] * chance.randint(1, 3), *range(100, 100 * up + 1, 100)]
        found = legs([1000 + level + chance.uniform(-10, 10) for level in levels], 24, 0.01)

        assert shape_of(found) == ("u" if down and up else "falls" if down else "rises" if up else "flat")
    assert shape_of(legs([100, 90, 80, 70], 24, 0)) == "falls"
    assert shape_of(legs([100, 200, 100], 24, 0)) == "irregular"


def test_a_fit_recovers_both_parts_and_states_its_error():
    chance = random.Random(4)
    for _ in range(200):
        fixed, slope, noise = chance.uniform(1e8, 1e10), chance.uniform(1e6, 1e8), chance.uniform(1, 1e6)
        values = [2**power for power in range(chance.randint(5, 9))]
        peaks = [fixed + slope * value + chance.uniform(-noise, noise) for value in values]
        line = line_through(values, peaks)

        assert (line.fixed, line.slope) == (pytest.approx(fixed, abs=2 * noise), pytest.approx(slope, abs=noise / 4))
        assert 0 < line.error <= 3 * noise
    assert line_through([1, 2], [5, 7]) == (3, 2, None)
    assert "fits badly" in explained(*(cell(value, 100 + value**2) for value in (1, 10, 20))).curves[0].fit.summary


def test_running_out_at_a_small_value_is_a_fall_and_a_crash_is_nothing():
    sweep = explained(cell(1, 300, "out_of_memory"), cell(2, 400), cell(4, 5, "failed"), cell(8, 600))

    assert (sweep.curves[0].shape, sweep.monotonic) == ("u", {"batch": False})
    assert [each.lowest for each in sweep.cells] == [False, True, False, False]
    assert explained(cell(2, 400), cell(4, 5, "failed"), cell(8, 600)).curves[0].shape == "rises"


def test_growth_in_a_cell_that_was_cut_short_is_compared_by_the_sample():
    sweep = explained(cell(1, 140, "stopped", growth=4), cell(4, 200, "stopped"), cell(64, 500, "stopped"))

    assert sweep.monotonic == {"batch": False}
    assert "after about 100 samples" in sweep.curves[0].explanation[0]
    assert [each.lowest for each in sweep.cells] == [False, True, False]
    assert table(sweep).rows[0][1:] == [">140 MiB", "still growing: 4.0 MiB a step on host"]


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
    ("options", "complaint"),
    [
        ("", "nothing to vary"),
        ("--vary n", "NAME=V1,V2"),
        ("--vary n=1,,2", "empty value"),
        ("--vary n=1,1.0", "same value twice"),
        ("--vary n=1 --vary n=2", "names n twice"),
        ("--vary n=9..1", "backwards"),
        ("--vary n=1..5000", "5,000 cells"),
        ("--vary n=1 --vary m=1", "{m} is used nowhere"),
        ("--vary n=1,17 --gpu t4:{n}", "from 1 to 16"),
        ("--vary n=1..17 --largest n --gpu t4:{n}", "from 1 to 16"),
        ("--vary n=1 --env A", "NAME=VALUE"),
        ("--vary n=1 --largest m", "needs values"),
        ("--vary n=a,b --largest n", "needs numbers"),
        ("--vary n=1 --margin 5%", "is for a search"),
        ("--vary n=1 --largest n --margin 0.1", "percentage"),
        ("--vary n=1 --json a --csv a", "named twice"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(options, complaint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # it quotes the braces above
    monkeypatch.setattr(sys, "argv", ["whyoom", "sweep", *options.split(), "--", "true", "{n}"])
    with pytest.raises(SystemExit, match="2"):
        main()

    assert complaint in capsys.readouterr().err
    assert not os.listdir(tmp_path)


def test_whatever_decides_a_cell_changes_its_fingerprint(bench, monkeypatch):
    monkeypatch.chdir(bench.folder)
    files = [bench.script("1", name) for name in ("job.py", "package/model.py", "config.yaml", "named.txt")]
    command = ["python", "job.py", "--list=named.txt"]
    order = Order({}, command, {}, [], bench.folder, Options(), Plan(None), Bounds(None, 9))
    changes = {
        "command": [*command, "-v"],
        "environment": {"A": "1"},
        "options": Options(limit=MIB),
        "plan": Plan(None, online=True),
        "bounds": Bounds(5, 9),
    }
    seen = [fingerprint(replace(order, **{field: value}), None) for field, value in changes.items()]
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


def sweep(bench, *arguments, **options):
    result = bench.bare(*WHYOOM, "sweep", "--json", "sweep.json", *arguments, **options)
    assert result.status == 0, result.stderr
    return result, json.loads((bench.folder / "sweep.json").read_text())


def statuses(found):
    return [each["report"]["outcome"]["status"] for each in found["cells"]]


def test_a_table_with_a_failure_at_each_end_and_a_crash(bench):
    options = ["--vary", "batch=1,6,7,12,16,32", "--limit", "200MiB", "--csv", "t.csv", "--markdown", "t.md"]
    result, found = sweep(bench, *options, "--", VALLEY, "{batch}", 7)
    (curve,) = found["curves"]
    rows = list(csv.DictReader((bench.folder / "t.csv").read_text().splitlines()))

    assert statuses(found) == ["out_of_memory", "finished", "failed", "finished", "finished", "out_of_memory"]
    assert (curve["shape"], curve["fit"]["cells"], found["monotonic"]) == ("u", [1, 3, 4], {"batch": False})
    assert curve["fit"]["bytes_per_unit"] == pytest.approx(5.3 * MIB, rel=0.15)
    assert [row["lowest"] for row in rows] == ["false", "true", *["false"] * 4]
    assert [row["peak_bytes"] for row in rows] == [str(each["peak_bytes"] or "") for each in found["cells"]]
    for text in (result.stdout, (bench.folder / "t.md").read_text()):
        assert "2 ran out of memory and 1 crashed" in text and "cannot split a batch of 7" in text
    assert "[6/6] batch=32: out of memory (host)" in result.stderr
    assert len(result.stdout.splitlines()) <= 30


def test_the_largest_value_keeps_its_margin(bench):
    options = ["--vary", "batch=8..20", "--largest", "batch", "--limit", "220MiB", "--margin", "30%"]
    result, found = sweep(bench, *options, "--", VALLEY, "{batch}")
    (answer,) = found["largest"]
    kept, above = found["cells"][answer["cell"] :][:2]

    assert int(above["values"]["batch"]) == int(answer["value"]) + 1
    assert kept["peak_bytes"] <= 0.7 * 220 * MIB < above["peak_bytes"]
    assert f"batch={answer['value']}: running again, to confirm" in result.stderr
    assert "with 30% to spare" in result.stdout


def test_values_arrive_whole_and_files_and_secrets_are_safe(bench):
    job = """
        import json, os, sys
        open("checkpoint", "w").close()
        sys.exit(json.dumps([*sys.argv[1:4], os.environ["SET"], os.environ["INHERITED"], os.environ["A_TOKEN"]]))
    """
    value, secrets = "a b; touch $HOME/x *", ["first-hidden-word", "second-hidden-word", "third-hidden-word"]
    options = ["--vary", f"v={value}", "--vary", f"p={secrets[0]},{secrets[1]}", "--out", "out", "--csv", "t.csv"]
    options += ["--env", "SET={v}", "--env", f"A_TOKEN={secrets[2]}", "--markdown", "t.md"]
    command = [bench.script(job), "{v}", "{other}", "{p}", "--password", "{p}"]
    result, found = sweep(bench, *options, "--", *command, env={"INHERITED": "<{v}>"})
    written = "".join(file.read_text() + str(file) for file in bench.folder.rglob("*") if file.is_file())

    assert json.loads(found["cells"][0]["last_output"][-1]) == [value, "{other}", "***", value, f"<{value}>", "***"]
    assert [each["values"]["p"] for each in found["cells"]] == ["***1", "***2"]
    assert not any(secret in written + result.stdout + result.stderr for secret in secrets)
    assert not (bench.folder / "checkpoint").exists()


def is_running(script, argument):
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if file.read_bytes().endswith(f"{script}\0{argument}\0".encode()):
                return True
    return False


def test_an_interrupted_sweep_resumes_and_a_finished_one_starts_afresh(bench, tmp_path_factory):
    gate = tmp_path_factory.mktemp("elsewhere") / "shut"
    job = f"""
        import os, sys, time
        time.sleep(300 if sys.argv[1] == "2" and os.path.exists({str(gate)!r}) else 0.1)
    """
    script = bench.script(job)
    arguments = ["--vary", "n=1,2", "--", script, "{n}"]
    gate.touch()
    process = bench.start(*WHYOOM, "sweep", *arguments)
    try:
        wait_until(lambda: is_running(script, "2"))
    finally:
        process.terminate()
        interrupted = bench.finish(process)
    gate.unlink()

    assert (interrupted.status, interrupted.stdout) == (-signal.SIGTERM, "")
    assert not is_running(script, "2")
    resumed, found = sweep(bench, *arguments)
    assert "n=1: running" not in resumed.stderr and "n=2: running" in resumed.stderr
    assert statuses(found) == ["finished"] * 2
    assert "n=1: running" in sweep(bench, *arguments)[0].stderr


def test_a_named_folder_is_reused_until_the_script_changes(bench):
    arguments = ["--out", "out", "--vary", "n=1", "--", bench.script("pass"), "{n}"]
    progress = [sweep(bench, *arguments)[0].stderr for _ in range(2)]
    bench.script("kept = 1")
    progress.append(sweep(bench, *arguments)[0].stderr)

    assert ["as measured before" in text for text in progress] == [False, True, False]


@pytest.mark.parametrize("sandbox", ["overlay", "copy"])
def test_a_cell_is_not_reused_once_anything_that_the_job_read_has_changed(bench, tmp_path_factory, sandbox):
    elsewhere = tmp_path_factory.mktemp("data")
    (elsewhere / "a.npy").write_text("1")
    (elsewhere / "settings.py").write_text("SIZE = 1")
    py_compile.compile(elsewhere / "settings.py")
    width = bench.script("10", "width")
    script = bench.script(f"""
        import glob, subprocess, sys
        sys.path.append("{elsewhere}")
        import settings
        open("width").read()
        subprocess.run(["cat", *glob.glob("{elsewhere}/*.npy"), "optional.txt"])
    """)
    changes = [
        lambda: None,
        lambda: (bench.script("noise", "job.log"), width.touch()),
        lambda: width.write_text("20"),
        lambda: (elsewhere / "a.npy").write_text("2"),
        lambda: (elsewhere / "b.npy").write_text("1"),
        lambda: bench.script("now there", "optional.txt"),
        lambda: (elsewhere / "settings.py").write_text("SIZE = 20"),
    ]
    reused = []
    for change in changes:
        change()
        result, _ = sweep(bench, "--sandbox", sandbox, "--out", "out", "--vary", "n=1", "--", script, "{n}")
        reused.append("as measured before" in result.stderr)

    assert reused == [False, True, False, False, False, False, False]


def test_steps_do_not_hide_what_piles_up_over_an_epoch(bench):
    job = """
        import sys, torch
        model, kept = torch.nn.Linear(2**18, 1), []
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        while True:
            model(torch.ones(int(sys.argv[1]), 2**18)).sum().backward()
            optimizer.step()
            kept.append(torch.ones(2**20))
    """
    options = ["--vary", "batch=2,256", "--steps", 5]
    result, found = sweep(bench, *options, "--", bench.script(job), "{batch}", env=STEADY)
    small, large = found["cells"]

    assert small["peak_bytes"] < large["peak_bytes"]
    assert small["report"]["pools"][0]["growth"]["bytes_per_step"] == pytest.approx(4 * MIB, rel=0.05)
    assert (found["monotonic"], small["lowest"]) == ({"batch": False}, False)
    assert "Over an epoch the order may reverse" in result.stdout
    assert small["seconds_per_step"] > 0 and "per step" in result.stdout


CLUSTER = """
    import sys, ray
    try:
        options = {"num_cpus": 1, "num_gpus": 0, "include_dashboard": False, "object_store_memory": 80 << 20}
        print(ray.init("local", _node_ip_address="127.0.0.1", **options).address_info["gcs_address"], flush=True)
        sys.stdin.read()
    finally:
        ray.shutdown()
"""


@pytest.fixture
def cluster(bench, tmp_path_factory):
    require(importlib.util.find_spec("ray"), "Ray, which `make test` installs")
    # Without this file Ray asks the clouds' metadata services where it runs, even when usage stats are off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    on_loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    bench.environment |= {**on_loopback, "HOME": str(home)}
    script = bench.script(CLUSTER, "cluster.py")
    head = bench.start("python", script, env={"ON_THE_CLUSTER": "1"}, stderr=None)
    try:
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address
    finally:
        bench.finish(head)


def test_cells_run_on_a_ray_cluster(bench, cluster):
    job = """
        import os, time
        assert os.environ["ON_THE_CLUSTER"]
        kept = b"x" * (int(os.environ["SIZE"]) << 20)
        time.sleep(0.3)
    """
    options = ["--ray", cluster, "--vary", "size=10,110,400", "--env", "SIZE={size}", "--limit", "200MiB"]
    _, found = sweep(bench, *options, "--", bench.script(job))

    assert statuses(found) == ["finished", "finished", "out_of_memory"]
    assert found["curves"][0]["fit"]["bytes_per_unit"] == pytest.approx(MIB, rel=0.1)
