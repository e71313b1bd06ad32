"""`whyoom diff`. A few recordings are made once, and compared in this process where that will do."""

import io
import json
import pickle
import shutil
import sys

import msgspec
import numpy
import pytest
from bench import JOBS, MIB, STEADY, WHYOOM, Bench, marked_line
from recordings import unpack
from torch_snapshots import Allocator, pprof, stack

from whyoom.base.errors import WhyoomError
from whyoom.cli.diff import _allowance
from whyoom.experiments.diff import compare
from whyoom.experiments.diff.side import Side, side_of
from whyoom.record.events import Launch
from whyoom.record.settings import settings_in
from whyoom.report.build.inputs import load
from whyoom.report.markdown.diff import to_markdown
from whyoom.report.model import Finding, Outcome, Pool, Prediction, Report
from whyoom.report.terminal.diff import show

JOB = """
import os, sys, time
import numpy as np
import gadget

def main():
    table = np.ones(8 << 20)
    rows = {}
    for index in range(int(sys.argv[2])):
        spectrum = np.full((1024, 1024), float(index))
        rows[index] = spectrum[0]
    if "--crash" in sys.argv:
        raise ValueError
    time.sleep(0.1)

main()
"""


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """`large` is from another checkout, with its lines moved, another version of a package and another setting."""
    root = tmp_path_factory.mktemp("diff")
    for checkout, version, source in (("one", "1.0", JOB), ("two", "2.0", "\n" * 3 + JOB)):
        (root / checkout).mkdir()
        Bench(root / checkout).script(source)
        Bench(root / checkout).script(f"__version__ = {version!r}", "gadget.py")
    for name, checkout, options, arguments, env in (
        ("small", "one", [], [1], {}),
        ("again", "one", [], [1], {}),
        ("large", "two", [], [20], {"MALLOC_ARENA_MAX": "2"}),
        ("crashed", "one", [], [1, "--crash"], {}),
        ("killed", "one", ["--limit", "160MiB"], [200], {}),
    ):
        script = root / checkout / "job.py"
        Bench(script.parent).run("--out", root / name, *options, script, "--rows", *arguments, env=STEADY | env)
    return root


def compared(before, after, *allowances):
    sides = (each if isinstance(each, Side) else side_of(each, *load(each)) for each in (before, after))
    diff = compare(*sides, [_allowance(text) for text in allowances])
    for pool in diff.pools:
        assert sum(pool.ledger_delta.values()) == (pool.peak_delta_bytes or 0)
        if pool.before and pool.after and pool.peak_delta_bytes is not None:
            assert pool.peak_delta_bytes == pool.after.peak_bytes - pool.before.peak_bytes
    screen(diff), to_markdown(diff)
    return diff


def screen(diff):
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8")
    show(diff, stream)
    return stream.buffer.getvalue().decode()


def differed(diff):
    return {(each.kind, each.name): (each.before, each.after) for each in diff.differences}


def pool(name="host", node="a", allocated=None, **mebibytes):
    ledger = {owner: size * MIB for owner, size in mebibytes.items()}
    return Pool(name, node, None, sum(ledger.values()), allocated and allocated * MIB, None, ledger)


def waste(holder, size, cause="graph-retained"):
    return Finding(cause, "waste", "measured", "host", size * MIB, None, holder, holder, f"{holder} keeps", [], "drop")


def side(*pools, status="finished", steps=10, command=("python",), findings=(), packages=None):
    outcome = Outcome(status, None, None, None, "measured", None, steps, None, "")
    report = Report(1, list(command), None, outcome, list(pools or [pool(held=100)]), list(findings), [], [])
    launch = Launch(0, "", "", list(command), "/work", "a", 0)
    return Side(report, None, launch, packages or {}, packages is not None, {})


def snapshot(path, blocks, device=0, folder="/job"):
    """`blocks` are MiB by line."""
    allocator = Allocator(device)
    for line, size in blocks.items():
        allocator.take(size * MIB, stack(line, file=f"{folder}/train.py"))
    path.write_bytes(pickle.dumps(allocator.snapshot()))
    return path


def test_the_cause_that_went_away_is_named_first(bench):
    script = JOBS / "faulty" / "summed_loss.py"
    faulty, fixed = (unpack(name, bench.folder)[0] for name in ("summed_loss", "summed_loss.cured"))
    result = bench.bare(*WHYOOM, "diff", faulty, fixed, "--json", "diff.json", "--fail-over", "10%")
    diff = json.loads((bench.folder / "diff.json").read_text())
    (finding,), host = diff["findings"], diff["pools"][0]

    assert result.status == 0
    assert "graph-retained" in result.stdout.splitlines()[0]
    assert len(result.stdout.splitlines()) <= 24
    assert (finding["change"], finding["where"]["line"]) == ("gone", marked_line(script))
    assert finding.items() > diff["before"]["findings"][0].items()
    assert finding["delta_bytes"] == -finding["bytes"]
    assert sum(host["ledger_delta"].values()) == host["peak_delta_bytes"] < 0
    assert diff["differences"] == [{"kind": "argument", "name": "--fixed", "before": None, "after": ""}]


def test_lines_match_in_another_checkout_though_they_have_moved(recordings):
    diff = compared(recordings / "small", recordings / "large")
    (site,) = diff.pools[0].sites

    assert (site.where.file, site.where.line) == (str(recordings / "two" / "job.py"), 13)
    assert site.after_bytes == pytest.approx(20 * 8 * MIB, rel=0.02)
    assert site.before_bytes == pytest.approx(8 * MIB, rel=0.02)
    assert "view-pins-storage appeared (`rows`)" in diff.summary


def test_what_differed_is_listed_and_nothing_else(recordings):
    assert differed(compared(recordings / "small", recordings / "large")) == {
        ("package", "gadget"): ("1.0", "2.0"),
        ("argument", "--rows"): ("1", "20"),
        ("setting", "MALLOC_ARENA_MAX"): (None, "2"),
    }


def test_a_job_that_is_killed_has_its_packages_recorded(recordings):
    packages = side_of(recordings / "killed", *load(recordings / "killed")).packages

    assert packages.items() >= {"python": sys.version.split()[0], "numpy": numpy.__version__, "gadget": "1.0"}.items()
    assert "re" not in packages, "the standard library has the interpreter's version"


def test_the_same_job_twice_differs_by_noise(recordings, said):
    diff = compared(recordings / "small", recordings / "again", "10%")

    said(diff.summary)
    assert (diff.pools[0].noise, diff.pools[0].sites, diff.differences, diff.gate.passed) == (True, [], [], True)
    assert "held" not in screen(diff)


@pytest.mark.parametrize("after", ["crashed", "killed"])
def test_a_lower_peak_does_not_pass_a_run_that_broke_off(recordings, after, said):
    diff = compared(recordings / "large", recordings / after, "10%")

    assert diff.pools[0].peak_delta_bytes < 0
    assert not diff.gate.passed
    said(diff.summary, diff.gate.summary, diff.caveats[0])
    if after == "crashed":  # its finding is gone, but may have been still to come
        said(screen(diff).split("\n\n")[1].split("  ")[0])


def test_a_failed_gate_exits_3_and_still_writes_its_markdown(bench, recordings, said):
    arguments = recordings / "small", recordings / "large", "--fail-over", "host=10%", "--markdown", "diff.md"
    result = bench.bare(*WHYOOM, "diff", *arguments)
    markdown = (bench.folder / "diff.md").read_text()

    assert result.status == 3
    said([line for line in markdown.splitlines() if line.startswith(("###", "**"))])
    assert "`gadget 1.0 → 2.0`" in markdown


@pytest.mark.parametrize("arguments", [("small", "absent"), ("-", "-"), ("small", "again", "--fail-over", "cuda:0=1%")])
def test_bad_input_exits_2_with_one_line(recordings, arguments):
    result = Bench(recordings).bare(*WHYOOM, "diff", *arguments)

    assert (result.status, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)


def test_a_recording_from_before_packages_were_kept_is_still_compared(recordings, tmp_path, said):
    old = shutil.copytree(recordings / "small", tmp_path / "old")
    for file in old.glob("*/*.jsonl"):
        events = [json.loads(line) for line in file.read_text().splitlines()]
        kept = [{k: v for k, v in event.items() if k != "settings"} for event in events if event["type"] != "setup"]
        file.write_bytes(b"".join(msgspec.json.encode(event) + b"\n" for event in kept))
    diff = compared(old, recordings / "large")

    assert list(differed(diff)) == [("argument", "--rows")]
    said(diff.caveats)


def test_versions_and_late_settings_are_read_without_running_the_jobs_code(bench):
    (bench.folder / "site-packages" / "plain-3.1.dist-info").mkdir(parents=True)
    bench.script("def __getattr__(name): print('touched', name); raise AttributeError", "site-packages/plain.py")
    script = bench.script("""
        import os, sys, types, numpy
        sys.path.append(os.path.abspath("site-packages"))
        import plain

        class Lazy(types.ModuleType):
            def __getattribute__(self, name):
                print("touched", name)
                return super().__getattribute__(name)

        sys.modules["lazy"], sys.modules["blocked"] = Lazy("lazy"), None
        os.environ["PYTORCH_ALLOC_CONF"] = "expandable_segments:True"
        kept = numpy.ones(8 << 20)
    """)
    bare, observed = bench.bare("python", script), bench.run("--out", "out", script)
    found = side_of(bench.folder / "out", *load(bench.folder / "out"))

    assert observed.stdout == bare.stdout
    assert found.packages["plain"] == "3.1"
    assert found.settings["PYTORCH_ALLOC_CONF"] == "expandable_segments:True"


def test_only_listed_variables_are_recorded_and_no_secret_in_them():
    assert settings_in(
        {
            "HOME": "/home/me",
            "WANDB_API_KEY": "opensesame",
            "MALLOC_ARENA_MAX": "2",
            "MALLOC_TOKEN": "abc",
            "MALLOC_CONF": "prof_prefix:opensesame",
            "THEANO_FLAGS": "floatX=float32,password=a,b",
            "PYTENSOR_FLAGS": "dir=hf_" + "aB3" * 10,
            "XLA_FLAGS": "--xla_force_host_platform_device_count=8",
        }
    ) == {
        "MALLOC_ARENA_MAX": "2",
        "MALLOC_TOKEN": "***",
        "MALLOC_CONF": "prof_prefix:***",
        "THEANO_FLAGS": "floatX=float32,***",
        "PYTENSOR_FLAGS": "***",
        "XLA_FLAGS": "--xla_force_host_platform_device_count=8",
    }


def test_snapshots_match_by_the_pattern_of_their_lines(tmp_path):
    """Line 20 has moved to where line 30 was, and neither file has any text."""
    before = snapshot(tmp_path / "before", {20: 40, 30: 60, 35: 80})
    after = snapshot(tmp_path / "after", {30: 40, 40: 160, 45: 80}, device=3, folder="/elsewhere")
    diff = compared(before, after)
    (gpu,) = diff.pools

    assert (gpu.name, gpu.peak_delta_bytes) == ("cuda:3", 100 * MIB)
    assert [(site.where.line, site.before_bytes, site.after_bytes) for site in gpu.sites] == [(40, 60 * MIB, 160 * MIB)]
    assert "train.py:40" in diff.summary


def test_lines_that_have_not_moved_are_not_taken_for_each_other(tmp_path):
    before, after = snapshot(tmp_path / "a", {10: 20, 20: 40}), snapshot(tmp_path / "b", {10: 20, 25: 100})

    assert [(each.where.line, each.before_bytes) for each in compared(before, after).pools[0].sites] == [
        (25, 0),
        (20, 40 * MIB),
    ]


def test_a_snapshot_is_compared_with_a_profile(tmp_path):
    (tmp_path / "profile").write_bytes(pprof([(120 * MIB, "cuda:0", ("/job/jax_train.py", "step", 7))]))
    diff = compared(snapshot(tmp_path / "snapshot", {10: 40}), tmp_path / "profile")

    assert diff.pools[0].peak_delta_bytes == 80 * MIB
    assert any("AFTER is a profile" in caveat for caveat in diff.caveats)


def test_what_a_snapshot_cannot_see_is_unknown_and_fails_no_gate(tmp_path, said):
    recorded = side(pool(held=900), pool("cuda:0", held=100, context=300))
    diff = compared(snapshot(tmp_path / "snapshot", {10: 100}), recorded, "10%")

    assert [each.peak_delta_bytes for each in diff.pools] == [None, 300 * MIB]
    assert diff.gate.passed
    said(diff.caveats)


def test_a_log_of_a_failure_fails_the_gate(recordings, tmp_path, said):
    (tmp_path / "log").write_text("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB.\n")
    diff = compared(recordings / "small", tmp_path / "log", "10%")

    said(diff.summary)
    assert not diff.gate.passed


def test_a_pool_that_one_run_did_not_use_counts_from_nothing(said):
    with_a_gpu = side(pool(held=100), pool("cuda:0", parameters=500))
    diff = compared(side(), with_a_gpu, "10%")

    said(diff.summary)
    assert not diff.gate.passed
    assert compared(with_a_gpu, side()).pools[1].ledger_delta == {"parameters": -500 * MIB}


def test_nodes_are_paired_by_name_and_then_in_order(said):
    before = side(pool(node="a", held=100), pool(node="b", held=200))
    diff = compared(before, side(pool(node="b", held=200), pool(node="c", held=400)))

    assert [each.peak_delta_bytes for each in diff.pools] == [0, 300 * MIB]
    said(diff.summary)


def test_ranks_pair_pools_and_findings_wherever_they_ran(said):
    def of_rank(rank, size):
        return msgspec.structs.replace(pool(held=size), ranks=[rank])

    def on(gpu):
        return [msgspec.structs.replace(waste("losses", 50), pool=gpu, ranks=[0, 1])]

    before = side(of_rank(0, 100), of_rank(1, 200), findings=on("cuda:0"))
    diff = compared(before, side(of_rank(1, 600), of_rank(0, 100), findings=on("cuda:1")))

    assert [each.peak_delta_bytes for each in diff.pools] == [0, 400 * MIB]
    said(diff.summary)
    assert [each.change for each in diff.findings] == ["stayed"]


@pytest.mark.parametrize(
    ("allowances", "passes"),
    [
        (["10%"], False),
        (["20%"], True),
        (["199MiB"], False),
        (["200MiB"], True),
        (["10%", "host=25%"], True),
        (["25%", "shm=0%"], False),
        (["cuda:0=0%"], True),
    ],
)
def test_allowances(allowances, passes):
    before = side(pool(held=1000), pool("cuda:0", held=500))
    after = side(pool(held=1200), pool("shm", held=1), pool("cuda:0", held=500, other_processes=900))

    assert compared(before, after, *allowances).gate.passed is passes


@pytest.mark.parametrize("text", ["10", "-5%", "ten%", "gpu=10%", "host=", "nan%"])
def test_an_allowance_that_cannot_be_read_is_refused(text):
    with pytest.raises(WhyoomError, match="--fail-over"):
        _allowance(text)


@pytest.mark.parametrize(
    ("before", "after", "passes"),
    [
        (("finished", 10), ("stopped", 10), False),
        (("finished", 10), ("unknown", 10), False),
        (("out_of_memory", 50), ("stopped", 40), False),
        (("stopped", 100), ("stopped", 10), False),
        (("stopped", 100), ("stopped", 80), True),
        (("out_of_memory", 5), ("finished", 10), True),
    ],
)
def test_a_run_must_get_about_as_far_to_pass(before, after, passes):
    diff = compared(*(side(status=status, steps=steps) for status, steps in (before, after)), "10%")

    assert diff.gate.passed is passes
    assert diff.caveats


def test_code_counts_only_if_the_packages_differ():
    before = side(pool(held=100, code=100), packages={"torch": "1"})
    shared, upgraded = (side(pool(held=100, code=200), packages={"torch": version}) for version in "12")

    assert compared(before, shared, "10%").gate.passed
    assert not compared(before, upgraded, "10%").gate.passed
    assert compared(before, upgraded).summary.endswith("mostly `code`.")


def test_a_change_that_the_allocators_cache_hides_is_told(said):
    before, after = (side(pool("cuda:0", allocated=size, held=size, cached=900 - size)) for size in (200, 600))

    said(compared(before, after).summary)


def test_an_owner_that_others_offset_is_not_called_most_of_the_change(said):
    diff = compared(side(pool(optimizer=100, native=300)), side(pool(optimizer=400, native=100)))

    said(diff.summary)


def test_a_change_in_what_malloc_keeps_comes_with_advice():
    before, after = side(pool(held=100, cached=10)), side(pool(held=100, cached=300))
    assert "set MALLOC_MMAP_THRESHOLD_" in compared(before, after).caveats[0]

    before.settings = after.settings = STEADY
    assert not compared(before, after).caveats


def test_a_prediction_is_not_passed_off_as_a_measurement(said):
    real, virtual = side(pool("cuda:0", held=100)), side(pool("cuda:0", held=100))
    virtual.report.prediction = Prediction("t4", 1, True, None, None, True, [], [])

    said(compared(real, virtual).caveats)
    assert not compared(virtual, virtual).caveats


def test_findings_are_told_apart_by_their_holders():
    before = side(pool(held=400), findings=[waste("losses", 100), waste("scores", 200)])
    after = side(pool(held=900), findings=[waste("losses", 700), waste("extras", 100)])
    diff = compared(before, after)

    assert {each.holder: (each.change, each.delta_bytes // MIB) for each in diff.findings} == {
        "losses": ("stayed", 600),
        "scores": ("gone", -200),
        "extras": ("appeared", 100),
    }
    assert diff.summary.endswith("graph-retained grew (`losses`).")


def test_the_order_and_spelling_of_options_are_no_difference():
    before = side(command=["python", "-u", "/work/a.py", "--lr", "-1", "--batch=8", "model.width=2"])
    after = side(command=["python", "-u", "b.py", "model.width=4", "--batch", "8", "--lr=-1"])

    assert differed(compared(before, after)) == {
        ("argument", "command"): ("a.py", "b.py"),
        ("argument", "model.width"): ("2", "4"),
    }


def test_a_jobs_text_stays_text():
    hostile = "\x1b[2J<img src=x>|\n# @all"
    after = side(pool(held=900), command=["python", f"--name={hostile}"], findings=[waste(hostile, 800)])
    diff = compared(side(), after)
    markdown = to_markdown(diff).decode()
    outside_code = "".join(markdown.split("`")[::2])

    assert "<img src=x>" in screen(diff)
    assert "\x1b" not in screen(diff) + markdown
    assert "<img" not in outside_code.replace("\\<", "")
    assert "@all" not in outside_code
    assert "\n# " not in markdown
