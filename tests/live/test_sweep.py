"""Whole sweeps of cheap jobs."""

import contextlib
import csv
import importlib.util
import json
import py_compile
import signal
from itertools import pairwise
from pathlib import Path

import pytest
from bench import JOBS, MIB, STEADY, WHYOOM, require, wait_until

VALLEY = JOBS / "valley.py"


def sweep(bench, *arguments, **options):
    result = bench.bare(*WHYOOM, "sweep", "--json", "sweep.json", *arguments, **options)
    assert result.status == 0, result.stderr
    return result, json.loads((bench.folder / "sweep.json").read_text())


def measured_in(found):
    return [each["report"]["recording"] for each in found["cells"]]


def statuses(found):
    return [each["report"]["outcome"]["status"] for each in found["cells"]]


def test_a_table_with_a_failure_at_each_end_and_a_crash(bench, said):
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
        assert found["summary"][:30] in text.replace("\\", "") and "cannot split a batch of 7" in text
    said(result.stderr)
    assert len(result.stdout.splitlines()) <= 30


def test_the_largest_value_keeps_its_margin(bench, said):
    options = ["--vary", "batch=8..20", "--largest", "batch", "--limit", "220MiB", "--margin", "30%"]
    _, found = sweep(bench, *options, "--", VALLEY, "{batch}")
    (answer,) = found["largest"]
    kept, above = found["cells"][answer["cell"] :][:2]

    assert int(above["values"]["batch"]) == int(answer["value"]) + 1
    assert kept["peak_bytes"] <= 0.7 * 220 * MIB < above["peak_bytes"]
    assert answer["margin"] == 0.3
    said(answer["summary"])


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


def test_an_interrupted_sweep_resumes_and_a_finished_one_starts_afresh(bench, tmp_path_factory, said):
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
    assert statuses(found) == ["finished"] * 2
    said(resumed.stderr, sweep(bench, *arguments)[0].stderr)


def test_a_named_folder_is_reused_until_the_script_changes(bench):
    arguments = ["--out", "out", "--vary", "n=1", "--", bench.script("pass"), "{n}"]
    first, second = (measured_in(sweep(bench, *arguments)[1]) for _ in range(2))
    bench.script("kept = 1")

    assert first == second != measured_in(sweep(bench, *arguments)[1])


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
    recordings = [None]
    for change in changes:
        change()
        _, found = sweep(bench, "--sandbox", sandbox, "--out", "out", "--vary", "n=1", "--", script, "{n}")
        recordings.append(measured_in(found))
    reused = [before == after for before, after in pairwise(recordings)]

    assert reused == [False, True, False, False, False, False, False]


@pytest.mark.slow
def test_steps_do_not_hide_what_piles_up_over_an_epoch(bench, said):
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
    _, found = sweep(bench, *options, "--", bench.script(job), "{batch}", env=STEADY)
    small, large = found["cells"]

    assert small["peak_bytes"] < large["peak_bytes"]
    assert small["report"]["pools"][0]["growth"]["bytes_per_step"] == pytest.approx(4 * MIB, rel=0.05)
    assert (found["monotonic"], small["lowest"]) == ({"batch": False}, False)
    said(found["curves"][0]["explanation"][0])
    assert small["seconds_per_step"] > 0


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
