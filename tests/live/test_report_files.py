"""A report never takes the place of an input, nor of anything else that whyoom did not write."""

import os

import pytest
from bench import WHYOOM

SWEEP = ["sweep", "--vary", "n=1", "--env", "N={n}"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["run", "--json", "train.py", "train.py"], 125),
        (["run", "--html", "linked.py", "python", "train.py"], 125),
        (["run", "--markdown", "train.py", "python", "-m", "train"], 125),
        (["run", "--json", "config.json", "train.py"], 125),
        (["run", "--json", "later.json", "train.py", "--results=later.json"], 125),
        (["fix", "--json", "train.py", "train.py"], 2),
        ([*SWEEP, "--csv", "config.json", "train.py"], 2),
        (["watch", "--json", "config.json", "1"], 2),
        (["explain", "--json", "linked.py", "train.py"], 2),
    ],
)
def test_it_is_refused_before_anything_runs(bench, arguments, status):
    script, config = bench.script("open('ran', 'w')", "train.py"), bench.script('{"lr": 1}', "config.json")
    os.link(script, bench.folder / "linked.py")
    result = bench.bare(*WHYOOM, *arguments)

    assert (result.status, len(result.stderr.splitlines())) == (status, 1)
    assert (script.read_text(), config.read_text()) == ("open('ran', 'w')", '{"lr": 1}')
    assert sorted(os.listdir(bench.folder)) == ["config.json", "linked.py", "train.py"]


def test_nor_may_it_replace_stdin(bench):
    log = bench.script("### Notes\n\nCUDA out of memory.", "notes.md")
    result = bench.bare("sh", "-c", '"$@" < notes.md', "sh", *WHYOOM, "explain", "--markdown", log, "-")

    assert (result.status, log.read_text()) == (2, "### Notes\n\nCUDA out of memory.")


def test_nor_what_the_job_has_saved_meanwhile(bench):
    result = bench.bare(*WHYOOM, "run", "--json", "r.json", "sh", "-c", "echo scores > r.json")

    assert (result.status, (bench.folder / "r.json").read_text()) == (125, "scores\n")


def test_earlier_reports_are_replaced_and_keep_their_permissions(bench):
    files = [word for kind in ("json", "markdown", "html", "csv") for word in (f"--{kind}", f"r.{kind}")]
    assert bench.bare(*WHYOOM, *SWEEP, *files, "echo", "first").status == 0
    (bench.folder / "r.json").chmod(0o600)
    result = bench.bare(*WHYOOM, *SWEEP, *files, "echo", "second")

    assert result.status == 0, result.stderr
    assert '"second"' in (bench.folder / "r.json").read_text()
    assert (bench.folder / "r.json").stat().st_mode & 0o777 == 0o600


def test_a_log_behind_dev_stdout_is_added_to(bench):
    log = bench.script("earlier\n", "job.log")
    bench.bare("sh", "-c", '"$@" >> job.log', "sh", *WHYOOM, "run", "--json", "/dev/stdout", "echo", "the job's")

    assert log.read_text().startswith("earlier\nthe job's\n{\n")
