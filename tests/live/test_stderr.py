"""`run` hears the failure of a job that it cannot see into, and the job's streams stay as they were."""

import os
import pty
import signal
import subprocess

import pytest
from bench import GIB, WHYOOM, wait_until
from messages import WORDINGS, torch

FAILS = ("sh", "-c", "cat message >&2; exit 3")


@pytest.fixture(autouse=True)
def message(bench):
    return bench.script(f"private words\n{torch(request='40.00 GiB')}\n", "message")


def test_through_a_pipe_and_again_from_the_recording(bench, message):
    result = bench.run("--out", "out", *FAILS)
    failure = result.outcome["failure"]

    assert (result.status, result.outcome["ran_out_of"], result.causes) == (3, "gpu", ["giant-tensor"])
    assert (failure["requested_bytes"], failure["capacity_bytes"]) == (40 * GIB, 16 * GIB)
    assert result.stderr.startswith(message.read_text() + "\n" + result.outcome["summary"][:20])
    assert bench.explain("out").outcome == result.outcome
    assert not any(b"private" in file.read_bytes() for file in (bench.folder / "out").rglob("*.jsonl"))


def test_in_a_file_only_this_runs_part_is_read(bench):
    with (bench.folder / "log").open("a") as log:
        first = bench.run(*FAILS, stderr=log)
        second = bench.run("false", stderr=log)

    assert (first.outcome["status"], second.outcome["status"]) == ("out_of_memory", "failed")


def test_a_terminal_is_left_alone(bench):
    ours, theirs = pty.openpty()
    result = bench.run("sh", "-c", "test -t 2 && cat message >&2 && exit 3", stderr=theirs)
    os.close(ours), os.close(theirs)

    assert (result.status, result.outcome["status"]) == (3, "failed")


@pytest.mark.parametrize(
    ("command", "status"),
    [
        (("sh", "-c", "cat message >&2"), "finished"),
        (("sh", "-c", "echo Killed >&2; exit 1"), "failed"),
        (("sh", "-c", "cat message >&2; seq -f 'step %g' 20 >&2; exit 1"), "failed"),
        (("python", "-c", "import sys; sys.stderr.write(open('message').read()); {}[0]"), "failed"),
    ],
    ids=["succeeded", "talk of a kill", "went on", "the probe saw another error"],
)
def test_words_alone_do_not_make_a_failure_of_memory(bench, command, status):
    assert bench.run(*command).outcome["status"] == status


def test_a_refusal_on_the_host_keeps_the_measured_ledger(bench):
    bench.script(WORDINGS["r"][0], "message")
    result = bench.run("sh", "-c", "sleep 0.3; cat message >&2; exit 1")
    failure = result.outcome["failure"]

    assert (failure["pool"], failure["requested_bytes"]) == ("host", 1.5 * GIB)
    assert 0 < sum(failure["ledger"].values()) < GIB / 50


def test_two_streams_in_one_pipe_arrive_whole_and_in_order_before_the_report(bench):
    command = ("sh", "-c", "for i in $(seq 200); do echo out $i; echo err $i >&2; done; seq 300000 >&2")
    bare, watched = (run(*command, stderr=subprocess.STDOUT).stdout for run in (bench.bare, bench.run))

    assert watched.startswith(bare + "\nFinished")


def test_the_jobs_output_outlives_whyoom(bench):
    job = "touch started; until test -e go; do sleep 0.05; done; echo still here >&2"
    process = bench.start(*WHYOOM, "run", "sh", "-c", job)
    wait_until((bench.folder / "started").exists)
    process.kill()
    process.wait()
    (bench.folder / "go").touch()

    assert bench.finish(process).stderr == "still here\n"


def test_a_reader_that_leaves_still_ends_the_job(bench):
    process = bench.start(*WHYOOM, "run", "sh", "-c", "exec yes >&2")
    process.stderr.read(10)
    process.stderr.close()

    assert process.wait(60) == -signal.SIGPIPE
