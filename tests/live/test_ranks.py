"""Jobs of many ranks and nodes: two real torchrun nodes on loopback, and tasks as srun starts them."""

import json
import re
import shutil
import socket
from dataclasses import replace

import pytest
from bench import JOBS, MIB, STEADY, WHYOOM, Bench, marked_line

from whyoom.base.units import format_ranks
from whyoom.ledger.ranks import RankState, first_to_fail

SCRIPT = JOBS / "ranks.py"


def on_two_nodes(bench, per_node, *arguments):
    """Returns what each node printed."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    torchrun = [
        "torchrun",
        "--nnodes",
        2,
        "--nproc-per-node",
        per_node,
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        port,
    ]
    nodes = [
        bench.start(
            *WHYOOM, "run", "--out", "out", "--", *torchrun, "--node-rank", node, SCRIPT, *arguments, env=STEADY
        )
        for node in (0, 1)
    ]
    return [bench.finish(node).stderr for node in nodes]


def run_of(folder, rank):
    (run,) = {file.parent for file in folder.rglob("*.probe.head.jsonl") if f'"rank":{rank},' in file.read_text()}
    return run


def rewrite(run, change):
    for file in run.glob("*.jsonl"):
        file.write_text(change(file.read_text()))


def skewed(run, seconds, year):
    """As if on another machine, with its own name and clocks."""
    rewrite(run, lambda text: re.sub(r'(?<="time":)[\d.]+', lambda time: str(float(time[0]) + seconds), text))
    rewrite(run, lambda text: re.sub(r'(?<="date":")\d+', str(year), re.sub(r'(?<="node":")[^"]*', "far", text)))
    return run.rename(run.with_name(f"{year}{run.name[4:]}"))


@pytest.fixture(scope="module")
def leaked(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("leak"))
    return bench.folder / "out", on_two_nodes(bench, 2, "--leak", 3)


@pytest.fixture
def out(bench, leaked):
    return shutil.copytree(leaked[0], bench.folder / "out")


def assert_names_the_leak(result):
    assert (result.causes, result.finding["ranks"]) == (["outputs-piled-up"], [3])
    assert result.finding["where"]["line"] == marked_line(SCRIPT)
    assert [(group["ranks"], group["causes"]) for group in result.report["ranks"]] == [
        ([3], ["outputs-piled-up"]),
        ([0, 1, 2], []),
    ]


def test_the_merged_report_names_the_rank_that_leaks_and_its_line(bench, out):
    result = bench.explain("out")
    leaking, rest = result.report["ranks"]

    assert_names_the_leak(result)
    assert leaking["host_peak_bytes"] - rest["host_peak_bytes"] == pytest.approx(29 * 8 * MIB, rel=0.2)
    assert [pool["ranks"] for pool in result.report["pools"] if pool["name"] == "host"] == [[2, 3], [0, 1]]
    assert re.search(r"^rank 3 +host .*, finished, outputs-piled-up\nranks 0-2 +host", result.stdout, re.MULTILINE)
    assert result.report["notes"] == []


def test_each_node_reports_its_own_ranks_and_says_which_it_lacks(leaked):
    first, second = leaked[1]

    assert "lacks ranks 2-3 of 4" in first
    assert ("outputs-piled-up" in first, "outputs-piled-up" in second) == (False, True)


@pytest.mark.parametrize("year", [1999, 2099])
def test_a_folder_that_is_copied_in_later_merges_whatever_its_clock_said(bench, out, year):
    (out / "copied" / "train").mkdir(parents=True)
    shutil.move(skewed(run_of(out, 3), 1e6, year), out / "copied" / "train")

    assert_names_the_leak(bench.explain("out"))


def test_a_node_whose_recording_has_no_end_still_counts(bench, out):
    rewrite(run_of(out, 3), lambda text: re.sub(r'\{"type":"(end|exit)".*\n', "", text))
    result = bench.explain("out")

    assert (result.outcome["status"], result.finding["ranks"]) == ("unknown", [3])
    assert [(group["ranks"], group["status"]) for group in result.report["ranks"]][-1] == ([0, 1], "finished")


def test_an_earlier_run_does_not_stand_in_for_a_node_that_never_started(bench, out):
    again = shutil.copytree(first := run_of(out, 0), first.with_name(f"{first.name}-again"))
    skewed(again, 0, 2099)
    result = bench.explain("out")

    assert (result.causes, [group["ranks"] for group in result.report["ranks"]]) == ([], [[0, 1]])
    assert "lacks ranks 2-3 of 4" in result.report["notes"][0]


@pytest.mark.slow
def test_the_first_to_fail_is_named_though_its_clock_is_ahead_and_though_its_node_dies(bench, said):
    on_two_nodes(bench, 1, "--raise", 1)
    run = skewed(run_of(bench.folder, 1), 1e6, 2099)
    raised = bench.explain("out")
    rewrite(run, lambda text: re.sub(r'\{"type":"(end|exit)".*\n', "", text))
    died = bench.explain("out")

    said(raised.outcome["summary"], died.outcome["summary"])
    assert [group["status"] for group in raised.report["ranks"]] == ["failed", "echo"]
    assert (died.outcome["status"], died.outcome["first_failed_rank"]) == ("failed", 1)


def test_tasks_of_srun_share_a_folder_and_only_the_first_and_the_failed_report(bench):
    script = bench.script("""
        import os, time
        kept = b"x" * (400 << 20 if os.environ["SLURM_PROCID"] == "2" else 1)
        time.sleep(1)
    """)
    job = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0"}
    command = [*WHYOOM, "run", "--limit", "200M", "--json", "all.json", script]
    tasks = [bench.start(*command, env={**job, "SLURM_PROCID": str(task)}) for task in range(4)]
    printed = [bool(bench.finish(task).stderr) for task in tasks]
    result = bench.explain(".whyoom/job-77_0")

    assert printed == [True, False, True, False]
    assert json.loads((bench.folder / "all.json").read_text())["schema"] == 1
    assert (result.outcome["ran_out_of"], result.outcome["first_failed_rank"]) == ("host", 2)
    assert [(group["ranks"], group["status"]) for group in result.report["ranks"]] == [
        ([2], "out_of_memory"),
        ([0, 1, 3], "finished"),
    ]


@pytest.mark.parametrize(
    ("fates", "first"),
    [
        ([("echo", 1), ("killed", 2), ("out_of_memory", 3), ("out_of_memory", 4)], 2),
        ([("echo", 1), ("killed", 5), ("killed", 3)], 2),
        ([("killed", 3), ("killed", 3)], None),
        ([("echo", 1), ("echo", 2)], None),
        ([("killed", 1), ("unknown", 9)], None),
        ([("killed", 9), ("unknown", 1)], 1),
        ([("finished", 1), ("unknown", 0)], None),
    ],
)
def test_who_failed_first_goes_by_how_and_then_by_when(fates, first):
    usual = RankState(0, len(fates), "a", frozenset(), "finished", None, None, None, None, None, 0.0, None)
    ranks = [
        replace(usual, rank=rank, fate=fate, since_in_step=time, since_launch=-time)
        for rank, (fate, time) in enumerate(fates)
    ]

    assert getattr(first_to_fail(ranks), "rank", None) == first


def test_ranks_are_written_as_ranges():
    assert (format_ranks([4]), format_ranks([5, 0, 1, 2])) == ("rank 4", "ranks 0-2, 5")
    assert format_ranks(range(0, 256, 2)) == "ranks 0, 2, 4, 6, 8, 10 and 122 more"
