"""However a signal is sent, the job gets it once; and however whyoom or the job is killed, the other carries on."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from bench import WHYOOM, damaged_lines, wait_until

# Python's own handlers would merge two signals that come close together. Its wake-up descriptor gets each.
COUNTS = """
    import os, select, signal, sys

    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told)
    for name in sys.argv[1:]:
        signal.signal(signal.Signals[name], lambda *_: None)
    print(os.getpid(), flush=True)
    while 0 not in select.select([0, heard], [], [])[0]:
        print(signal.Signals(os.read(heard, 1)[0]).name, flush=True)
"""
NAMES = ("SIGTERM", "SIGUSR1", "SIGUSR1", "SIGINT", "SIGHUP", "SIGUSR2", "SIGURG")


def in_session(leader):
    """Every process there, as a scheduler would find them in a cgroup."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = stat.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        found += [int(stat.parent.name)] * (int(fields[3]) == leader and fields[0] != "Z")
    return sorted(found)


def one_by_one(leader, number):
    for pid in in_session(leader):
        os.kill(pid, number)
        time.sleep(0.005)


def by_command(leader, number):
    for pid in in_session(leader):
        if b"job.py" in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, number)


@pytest.mark.parametrize("send", [os.kill, os.killpg, one_by_one, by_command])
def test_each_signal_reaches_the_job_once(bench, send):
    heard = []
    for prefix in ((), (*WHYOOM, "run")):
        process = bench.start(*prefix, "python", bench.script(COUNTS), *NAMES, start_new_session=True)
        process.stdout.readline()
        lines = []
        for name in NAMES:
            send(process.pid, signal.Signals[name])
            lines.append(process.stdout.readline())
            time.sleep(0.25 if prefix else 0)  # for a second one to show
        process.stdin.close()
        heard.append(("".join([*lines, process.stdout.read()]).split(), process.wait()))
        process.stdout.close(), process.stderr.close()

    assert heard == [([*NAMES], 0)] * 2


def test_a_signal_to_the_group_does_not_hide_a_later_one_to_whyoom(bench):
    process = bench.start(*WHYOOM, "run", "python", bench.script(COUNTS), "SIGUSR1", start_new_session=True)
    job = int(process.stdout.readline())
    (witness,) = set(in_session(process.pid)) - {process.pid, job}
    os.killpg(process.pid, signal.SIGUSR1)
    wait_until(lambda: witness not in in_session(process.pid))
    wait_until(lambda: len(in_session(process.pid)) == 3)
    (witness,) = set(in_session(process.pid)) - {process.pid, job}
    os.kill(witness, signal.SIGUSR1)  # nor does a stray one
    wait_until(lambda: witness not in in_session(process.pid))
    os.kill(process.pid, signal.SIGUSR1)

    assert [process.stdout.readline() for _ in range(2)] == ["SIGUSR1\n"] * 2
    assert bench.finish(process).stdout == ""
    wait_until(lambda: not in_session(process.pid))


def test_a_pause_does_not_end_a_watch(bench):
    job = bench.start("cat")
    watch = bench.start(*WHYOOM, "watch", job.pid)
    watch.stdout.readline()
    for _ in range(3):
        for number in (signal.SIGSTOP, signal.SIGCONT):
            watch.send_signal(number)
            time.sleep(0.3)

    assert watch.poll() is None
    assert (bench.finish(job).status, bench.finish(watch).status) == (0, 0)


WORKS = """
    import hashlib, os, time, numpy

    print(os.getpid(), flush=True)
    rows, digest = [], hashlib.md5()
    for index in range(40):
        rows.append(numpy.full((512, 1024), index)[0])
        digest.update(rows[-1])
        time.sleep(0.01)
    while not os.path.exists("done"):
        time.sleep(0.01)
    print(digest.hexdigest())
"""


@pytest.mark.parametrize("victim", ["job", "supervisor", "both"])
def test_sigkill_at_any_moment_spares_the_other_and_leaves_a_recording(bench, victim):
    script, done, choices = bench.script(WORKS), bench.folder / "done", random.Random(victim)
    done.touch()
    digest = bench.bare("python", script).stdout.split()[1]
    for attempt in range(4):
        done.unlink()
        options = {"start_new_session": True, "stderr": subprocess.DEVNULL}
        process = bench.start(*WHYOOM, "run", "--out", attempt, script, **options)
        job = int(process.stdout.readline())
        time.sleep(choices.uniform(0, 0.6))
        os.kill({"job": job, "supervisor": process.pid, "both": -process.pid}[victim], signal.SIGKILL)
        done.touch()
        result, explained = bench.finish(process), bench.explain(attempt)

        assert (result.status, result.stdout.split()) == (-signal.SIGKILL, [digest] * (victim == "supervisor"))
        assert (explained.status, explained.outcome["status"]) == (0, "failed" if victim == "job" else "unknown")
        assert not damaged_lines(bench.folder / str(attempt))
        wait_until(lambda: not in_session(process.pid))  # noqa: B023 (called at once)
