"""When whyoom itself fails, it says so in one line, and claims no success."""

import subprocess

import pytest
from bench import WHYOOM, require
from words import OWN_FAULT

from whyoom import cli

ON_A_SMALL_DISK = ["unshare", "--map-root-user", "--mount", "sh", "-ec", 'mount -t tmpfs -o size=1m x disk; exec "$@"']
# What fills it is bounded, so that no real disk fills if the write lands elsewhere.
FILLS_THE_DISK = """
    import os, time, numpy

    kept = numpy.ones(5 << 20)
    time.sleep(0.5)
    os.system("head -c 4M /dev/zero > $WHYOOM_RECORDING/filler 2> /dev/null")
    time.sleep(0.5)
"""


@pytest.fixture
def on_a_small_disk(bench):
    (bench.folder / "disk").mkdir()
    require(subprocess.run([*ON_A_SMALL_DISK, "sh", "true"], cwd=bench.folder).returncode == 0, "user namespaces")
    return lambda *arguments, **more: bench.bare(*ON_A_SMALL_DISK, "sh", *WHYOOM, *arguments, **more)


def test_a_recording_that_stopped_early_gives_the_jobs_end_and_no_clean_bill(bench, on_a_small_disk):
    result = on_a_small_disk("run", "--out", "disk/out", "--json", "report.json", bench.script(FILLS_THE_DISK))

    assert (result.status, result.outcome["summary"]) == (0, "Finished.")
    assert "No space left on device" in result.report["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["run", "--budget", "1TiB"], 125), (["fix"], 2), (["sweep", "--vary", "n=1", "--env", "N={n}"], 2)],
)
def test_nothing_is_concluded_from_one(bench, on_a_small_disk, arguments, status):
    result = on_a_small_disk(*arguments, "--out", "disk/out", bench.script(FILLS_THE_DISK))

    assert result.status == status
    assert "No space left on device" in result.stderr.splitlines()[-1]


def test_nor_from_a_trial_whose_scratch_folder_filled(bench, on_a_small_disk):
    job = ["sh", "-c", "head -c 4M /dev/zero > saved; true"]
    result = on_a_small_disk("fix", *job, env={"TMPDIR": str(bench.folder / "disk")})

    assert (result.status, result.stdout) == (2, "")
    assert "TMPDIR" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("arguments", [["causes"], ["explain", "log"], ["--version"], ["-h"]])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_report_that_could_not_be_written_is_a_failure(bench, arguments, unbuffered):
    bench.script("MemoryError", "log")
    result = bench.bare("sh", "-c", '"$@" > /dev/full', "sh", *WHYOOM, *arguments, env={"PYTHONUNBUFFERED": unbuffered})

    assert (result.status, len(result.stderr.splitlines())) == (2, 1)
    assert "No space left on device" in result.stderr


@pytest.mark.parametrize("verb", [["run"], ["fix"], ["sweep", "--vary", "n=1", "--env", "N={n}"]])
def test_a_working_folder_that_has_gone(bench, verb, said):
    result = bench.bare("sh", "-c", 'mkdir gone; cd gone; rmdir ../gone; "$@"', "sh", *WHYOOM, *verb, "true")

    said(result.stderr)
    assert result.status in (2, 125)


def test_a_recording_that_has_gone_leaves_the_jobs_status(bench, said):
    result = bench.bare(*WHYOOM, "run", "--out", "out", "sh", "-c", "mv out elsewhere; exit 6")

    assert result.status == 6
    said(result.stderr)


def test_a_fault_of_its_own_is_one_line_that_says_where(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["whyoom", "causes"])
    monkeypatch.setattr("whyoom.cli.causes.catalogue", None)
    monkeypatch.setattr("whyoom.observe.supervisor.inherited.restore_locale", bool)
    with pytest.raises(SystemExit, match="2"):
        cli.main()

    (line,) = capsys.readouterr().err.splitlines()
    assert OWN_FAULT.search(line) and " at causes.py:" in line
