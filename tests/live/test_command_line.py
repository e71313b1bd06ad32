"""Bad input gets one clear line before anything starts."""

import pytest
from bench import WHYOOM

from whyoom.base.errors import WhyoomError
from whyoom.base.units import format_size, parse_duration, parse_size

JOB = ["touch", "started"]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([], 125),
        (["no-such-program"], 127),
        (["missing.py"], 127),
        (["./plain.txt"], 126),
        (["/tmp"], 126),
        (["--limit", "lots", *JOB], 125),
        (["--limit", "8", *JOB], 125),
        (["--budget", "disk=1G", *JOB], 125),
        (["--for", "soon", *JOB], 125),
        (["--out", "plain.txt", *JOB], 125),
        (["--out", "/proc/whyoom", *JOB], 125),
        (["--json", "nowhere/report.json", *JOB], 125),
    ],
)
def test_run_refuses_before_starting(bench, arguments, status, said):
    bench.script("text", "plain.txt")
    result = bench.bare(*WHYOOM, "run", *arguments)

    assert (result.status, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    said(result.stderr)
    assert [path.name for path in bench.folder.iterdir()] == ["plain.txt"]


@pytest.mark.parametrize(("option", "value"), [("--steps", "0"), ("--limti", "1G")])
def test_an_option_that_does_not_parse_is_named(bench, option, value):
    result = bench.bare(*WHYOOM, "run", option, value, *JOB)

    assert (result.status, result.stdout, result.stderr.count("\n")) == (125, "", 1)
    assert option in result.stderr


@pytest.mark.parametrize("path", ["missing", "plain.txt", "."])
def test_explain_refuses_what_is_no_recording(bench, path, said):
    bench.script("text", "plain.txt")
    result = bench.explain(path)

    assert (result.status, result.stderr.count("\n")) == (2, 1)
    said(result.stderr)


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_options_after_the_command_are_the_jobs(bench, separator):
    script = bench.script("import sys; print(sys.argv[1:])")
    result = bench.run(*separator, script, "--limit", "x", "-h", "--help", "--", "a b")

    assert result.stdout == "['--limit', 'x', '-h', '--help', '--', 'a b']\n"


@pytest.mark.parametrize("verb", [[], ["run"], ["explain"]], ids=" ".join)
def test_h_is_short_for_help(bench, verb):
    result = bench.bare(*WHYOOM, *verb, "-h")

    assert result.status == 0
    assert result.stdout.startswith(" ".join(["Usage: whyoom", *verb, "[OPTIONS]"]))


def test_the_default_folder_is_new_each_time_and_ignores_itself(bench):
    recordings = {bench.run("true").report["recording"] for _ in range(2)}

    assert len(recordings) == 2
    assert (bench.folder / ".whyoom" / ".gitignore").read_text() == "*\n"


def test_a_second_run_in_one_folder_leaves_the_first(bench):
    bench.run("--out", "my récord", "true")
    bench.run("--out", "my récord", "false")
    first, _ = sorted((bench.folder / "my récord").iterdir())

    assert bench.explain("my récord").report["command"] == ["false"]
    assert bench.explain(first).report["command"] == ["true"]


@pytest.mark.parametrize(
    ("text", "size"),
    [
        *[(text, 8 << 30) for text in ("8G", "8g", "8gib", "8 GiB", "8Gi", " 8192M ")],
        ("8GB", 8 * 10**9),
        ("1.5gb", 1_500_000_000),
        ("123456789", 123456789),
    ],
)
def test_sizes_parse(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "G", "-1G", "0", "8 G B", "1,5G", "1e9", "nan", "8GiBs", "9" * 30])
def test_other_text_is_no_size(text):
    with pytest.raises(WhyoomError):
        parse_size(text)


def test_durations_parse():
    assert list(map(parse_duration, ["90", "90s", "2m", "1h30m", "1.5 h", "500ms"])) == [90, 90, 120, 5400, 5400, 0.5]


def test_sizes_are_written_to_three_digits():
    sizes = [0, 999, 1 << 20, 251 << 20, 1010 << 20, 14.7 * (1 << 30)]
    assert list(map(format_size, sizes)) == ["0 B", "999 B", "1.0 MiB", "251 MiB", "0.99 GiB", "14.7 GiB"]
