"""`run --plan` and `fit` with bad input, and the levers that need no framework: edits and the job's own options."""

import json

import pytest
from bench import JOBS, WHYOOM

EDIT = """
format = 1
[[change]]
lever = "edit"
file = "{}"
line = 2
old = ["    size = 100"]
new = ["    if True:", "        size = 1"]
"""
SIZED = "def size():\n    size = 100\n    return size, __import__('sys')._getframe().f_lineno\n"
PARSERS = {
    "argparse": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--batch", type=int)
        print(parser.parse_args().batch)
    """,
    "click": """
        import click
        click.command()(click.option("--batch", type=int)(lambda batch: print(batch)))()
    """,
    "hydra": """
        import hydra
        hydra.main(version_base=None)(lambda settings: print(settings.data.batch))()
    """,
}
# What the trace of `fit` would be told.
READS_OPTIONS = """
import atexit, json
from whyoom.observe.probe.internals import options
found = []
options.read(found.append)
atexit.register(lambda: print(json.dumps(found)))
"""


def flag_plan(bench, *words):
    return bench.script(f'format = 1\nchange = [{{lever = "flag", words = {json.dumps(words)}}}]', "plan.toml")


@pytest.mark.parametrize(
    ("file", "command"), [("job.py", ["job.py"]), ("job.py", ["-m", "job"]), ("helper.py", ["main.py"])]
)
def test_an_edit_applies_as_the_file_is_read_and_keeps_its_line_numbers(bench, file, command):
    edited = bench.script(SIZED + "print(*size())", file)
    bench.script("import helper", "main.py")
    planned = bench.run("--plan", bench.script(EDIT.format(file), "plan.toml"), "python", *command)

    assert (planned.status, planned.stdout) == (0, "1 3\n")
    assert bench.bare("python", *command).stdout == "100 3\n"
    assert edited.read_text().startswith(SIZED)


@pytest.mark.parametrize(
    ("parser", "given", "words"),
    [
        ("argparse", ["--batch", "8"], ["--batch", "{}"]),
        ("click", ["--batch", "8"], ["--batch", "{}"]),
        ("hydra", ["+data.batch=8"], ["data.batch={}"]),
    ],
)
def test_an_option_is_read_and_set_behind_a_shell(bench, parser, given, words):
    job = bench.script(PARSERS[parser])
    plan = flag_plan(bench, *(word.format(2) for word in words))
    planned = bench.run("--plan", plan, "sh", "-c", f"python job.py {' '.join(given)}")
    (read,) = [
        each
        for each in bench.bare("python", bench.script(READS_OPTIONS + job.read_text()), *given).printed
        if each["value"]
    ]

    assert (planned.status, planned.stdout) == (0, "2\n"), planned.stderr
    assert (read["words"], read["value"]) == (words, 8)


def test_a_job_that_lacks_a_module_stops_before_its_first_step(bench, said):
    text = 'format = 1\nchange = [{lever = "recompute", model = "Net", modules = ["blocks[0:9]"]}]'
    job = [JOBS / "plans" / "too_large.py", "activations", "--device", "cpu", "--shrink", 32]
    result = bench.run("--plan", bench.script(text, "plan.toml").name, *job)

    assert (result.status, result.stdout) == (125, "")
    said(result.stderr)


def test_a_target_that_never_came_is_an_error_at_the_end(bench):
    result = bench.run("--plan", flag_plan(bench, "--small"), "python", "-c", "pass")

    assert result.status == 125
    assert "`flag --small`" in result.stderr


@pytest.mark.parametrize(
    ("text", "flags", "reason"),
    [("format = 2", [], "upgrade whyoom"), (EDIT.format("job.py"), ["-I"], "keeps the probe out")],
)
def test_a_plan_that_cannot_be_applied_starts_no_job(bench, text, flags, reason):
    job = bench.script(SIZED + "print('ran')")
    result = bench.run("--plan", bench.script(text, "plan.toml"), "python", *flags, job)

    assert (result.status, result.stdout) == (125, "")
    assert reason in result.stderr


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["--gpu", "t4"], "no command"),
        (["job.py"], "no GPU here"),
        (["--gpu", "t4", "--allow", "anything", "job.py"], "anything"),
        (["--gpu", "t4", "--plan", "settings.toml", "job.py"], "not a report of whyoom's"),
        (["--gpu", "t4", "--plan", "job.py", "job.py"], "named twice"),
    ],
)
def test_fit_refuses_bad_input_before_any_trial(bench, arguments, reason):
    bench.script("pass")
    settings = bench.script("format = 1", "settings.toml")
    result = bench.bare(*WHYOOM, "fit", *arguments, env={"CUDA_VISIBLE_DEVICES": ""})

    assert (result.status, settings.read_text()) == (2, "format = 1")
    assert reason in result.stderr
    assert not (bench.folder / ".whyoom").exists()


@pytest.mark.parametrize(("code", "reason"), [("1 / 0", "ZeroDivisionError"), ("pass", "used no GPU")])
def test_fit_says_when_a_trial_settles_nothing(bench, code, reason):
    result = bench.bare(*WHYOOM, "fit", "--gpu", "t4", "--json", "fit.json", "--html", "page.html", bench.script(code))
    answer = json.loads((bench.folder / "fit.json").read_text())

    assert (result.status, answer["fits"], answer["plan"]) == (3, None, None)
    assert reason in answer["summary"][0]
    assert reason in (bench.folder / "page.html").read_text()
