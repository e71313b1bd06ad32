"""`whyoom watch`, on jobs that were started without whyoom."""

import signal

import pytest
from bench import GIB, MIB, WHYOOM

GROWS = """
    import subprocess, sys, time

    print(flush=True)
    input()
    kept = b"x" * (200 << 20)
    subprocess.run([sys.executable, "-c", "import time; kept = b'x' * (100 << 20); time.sleep(1)"])
"""


def watching(bench, pid, *options):
    watcher = bench.start(*WHYOOM, "watch", "--json", "report.json", *options, pid)
    assert watcher.stderr.readline().startswith(f"whyoom: watching {pid}")
    return watcher


def test_a_job_is_followed_with_its_children_to_its_end(bench, said):
    with bench.start("python", bench.script(GROWS)) as job:
        job.stdout.readline()
        watcher = watching(bench, job.pid)
        job.communicate("\n")
        result = bench.finish(watcher)

    assert (result.status, result.outcome["status"], result.outcome["exit_code"]) == (0, "unknown", None)
    assert result.host["peak_bytes"] == pytest.approx(315 * MIB, abs=15 * MIB)
    said(result.outcome["summary"])


def test_ctrl_c_gives_the_report_and_leaves_the_job_alone(bench):
    with bench.start("python", bench.script(GROWS)) as job:
        watcher = watching(bench, job.pid)
        watcher.send_signal(signal.SIGINT)
        result = bench.finish(watcher)

        assert (result.status, result.outcome["status"], job.poll()) == (0, "stopped", None)
        job.communicate("\n")
    assert job.returncode == 0


def test_the_card_is_watched_through_nvml(bench, machine_with_cards, neighbour):
    machine_with_cards(8 * GIB)
    neighbour(1000)
    result = bench.finish(watching(bench, neighbour(2000), "--for", "0.5"))

    assert result.gpu["ledger"] == {"other_processes": 1124 * MIB, "unexplained": 2124 * MIB}


def test_a_process_that_is_not_there_is_refused(bench, said):
    result = bench.bare(*WHYOOM, "watch", 2**22 + 1)

    assert result.status == 2
    said(result.stderr)
    assert list(bench.folder.iterdir()) == []
