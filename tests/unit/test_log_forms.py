"""Text as people really hand it over, and input that is no use."""

import bz2
import gzip
import json
import os
import random
import sys
import unicodedata

import pytest
from dresses import DRESSES, MESSAGE, notebook
from messages import MIB, WORDINGS, explain, smi, torch, traceback

from whyoom.base.errors import WhyoomError
from whyoom.importers import source
from whyoom.importers.text import folder


@pytest.mark.parametrize("dress", DRESSES)
def test_a_message_reads_the_same_however_it_is_dressed(dress):
    failure, plain = (explain(text)["outcome"]["failure"] for text in (DRESSES[dress](MESSAGE), MESSAGE))

    assert failure == plain
    assert failure["where"]["line"] == 46


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_in_a_long_log_the_failure_is_found_at_its_own_line(encoding):
    steps, chatter = "step 1 loss 0.25 lr 0.001\n" * 60_000, "NCCL INFO still waiting\n" * 60_000
    report = explain((steps + MESSAGE + chatter + "Watchdog caught collective operation timeout\n").encode(encoding))

    assert (report["reading"]["line"], report["outcome"]["failure"]["requested_bytes"]) == (60_004, 64 * MIB)


def test_a_notebooks_error_is_found_before_any_amount_of_output():
    chatter = "".join(f"copied data/{number}.png\n" for number in range(20_000))
    outputs = [{"output_type": "stream", "text": text} for text in (chatter * 3, MESSAGE + chatter, chatter * 9)]
    report = explain(json.dumps({"cells": [{"cell_type": "code", "outputs": outputs}], "nbformat": 4}))

    assert report["outcome"]["failure"] == explain(MESSAGE)["outcome"]["failure"]


def test_what_is_not_recognised_gets_no_clean_bill(said):
    unknown = explain(traceback(("train.py", 3, "<module>", "fit()")) + "VendorError: arena exhausted")
    silent = explain("epoch 1 loss 0.3\nepoch 2 loss 0.2\narena exhausted")

    assert (unknown["outcome"]["certainty"], unknown["reading"]["next_command"]) == ("possible", "whyoom run train.py")
    said(unknown["outcome"]["summary"], silent["outcome"]["summary"])


def test_of_a_folder_the_log_that_says_why_is_read(bench, said):
    logs = bench.folder / "logs" / "attempt_0"
    texts = ["RuntimeError: Connection reset by peer", MESSAGE, "", "ChildFailedError: exitcode: -9"]
    for rank, text in enumerate(texts):
        (logs / str(rank)).mkdir(parents=True)
        (logs / str(rank) / "stderr.log").write_text(text)
    (logs / "train.py").write_text(torch(request="1.00 GiB"))
    result = bench.explain("logs")

    assert result.outcome["failure"] == explain(MESSAGE)["outcome"]["failure"]
    assert result.report["reading"]["file"] == "logs/attempt_0/1/stderr.log"
    said(result.report["notes"][0])


def test_of_several_jobs_that_ran_out_the_latest_is_read(bench):
    for name, time in (("slurm-9.out", 3000), ("slurm-10.out", 2000), ("slurm-11.out", 1000)):
        os.utime(bench.script(MESSAGE, name), (time, time))

    assert bench.explain(".").report["reading"]["file"] == "slurm-9.out"


def test_a_folder_of_too_many_logs_is_refused(bench, said):
    for number in range(folder.MOST_LOGS + 1):
        (bench.folder / f"{number}.log").touch()

    said(bench.explain(".").stderr)


def test_text_never_reaches_the_terminal_as_codes_or_markup():
    hostile = "\x1b]0;title\x9b2J\u202e[bold red]x[/]"
    frames = traceback((f"{hostile}.py", 1, "<module>", hostile))
    shown = explain(f"{frames}{hostile} {torch()}\n{smi([0, 700], [(1, 9, 690)]).replace('python', hostile)}")["shown"]

    assert not [letter for letter in shown if unicodedata.category(letter) in ("Cc", "Cf") and letter != "\n"]
    assert shown.count("[bold red]x[/]") >= 3


@pytest.mark.parametrize(
    "content",
    [
        b"",
        random.Random(1).randbytes(5000),
        b"PK\x03\x04" + bytes(99),
        b"\x89PNG\r\n",
        bz2.compress(MESSAGE.encode(), 1),
        bytes(5000),
        b"Dear diary, today it rained.\n",
        gzip.compress(MESSAGE.encode())[:-30],
        gzip.compress(gzip.compress(gzip.compress(b"x"))),
        notebook(MESSAGE)[:300].encode(),
        b'{"cells": [{"cell_type": ' + b"[" * 100_000,
    ],
    ids=["empty", "noise", "zip", "png", "bzip2", "zeros", "prose", "cut", "layers", "notebook", "deep"],
)
def test_a_file_that_is_no_use_gets_one_line(bench, content, said):
    (bench.folder / "file").write_bytes(content)
    result = bench.explain("file")

    assert (result.status, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    said(result.stderr)


def test_a_file_over_the_limit_is_refused_unread(bench, said):
    with (bench.folder / "huge").open("wb") as file:
        file.truncate(source.MOST_BYTES + 1)

    said(bench.explain("huge").stderr)


def test_filler_that_packs_too_well_is_refused_early(said):
    packed = gzip.compress(b"a" * (16 * MIB)) * 200
    with pytest.raises(WhyoomError) as refusal:
        explain(gzip.compress(packed))
    said(str(refusal.value))


def mutated(text, dice):
    """Cut, spliced, and with wild numbers."""
    pieces = text.replace("\n", " \n ").split(" ")
    for _ in range(dice.randrange(4)):
        at = dice.randrange(len(pieces))
        wild = dice.choice(["0", "0.00", "9" * 30, "1e99", "-1", "1,", "N/A", "\0", "\r", "٣", "", *pieces])
        pieces[at : at + dice.randrange(3)] = [wild]
    numbered = [
        dice.choice(["0", "1", "9" * 18, each]) if each[:1].isdigit() and dice.random() < 0.2 else each
        for each in pieces
    ]
    return " ".join(numbered)[: dice.choice([None, None, dice.randrange(len(text))])]


@pytest.mark.parametrize("seed", range(4))
def test_any_bytes_give_a_report_or_one_line(seed):
    dice, reports = random.Random(seed), 0
    texts = [MESSAGE, smi([9600, 9000], [(0, 10, 9000), (0, 11, 600), (1, 11, 9000)])]
    texts += [message for message, _, _ in WORDINGS.values()]
    for _ in range(250):
        text = "\n".join(mutated(each, dice) for each in dice.sample(texts, dice.randint(1, 3))) or "x"
        content = dice.choice(list(DRESSES.values()))(text + "\n.")
        content = bytearray(content.encode() if isinstance(content, str) else content)
        for _ in range(dice.choice([0, 0, 1, 30])):
            content[dice.randrange(len(content))] = dice.randrange(256)
        try:
            reports += bool(explain(bytes(content))["shown"])
        except WhyoomError as error:
            assert "\n" not in str(error)

    assert reports > 150


def test_stdin_is_read_and_secrets_stay_out_of_the_report(bench):
    frames = traceback(("train.py", 3, "<module>", 'load(token="hunter2hunter2")'))
    result = bench.explain("-", stdin=f"{frames}api_key=opensesame99 {torch()}")

    assert (result.status, result.outcome["ran_out_of"]) == (0, "gpu")
    assert not any(secret in result.stdout + json.dumps(result.report) for secret in ("hunter2", "opensesame"))


def test_the_report_does_not_overwrite_the_log(bench):
    log = bench.script(MESSAGE, "job.log")

    assert (bench.explain("job.log", "--json", log).status, log.read_text()) == (2, MESSAGE)


def test_it_needs_no_framework_and_nothing_of_unix(bench):
    script = bench.script("""
        import os, signal, sys
        sys.modules.update(dict.fromkeys(["torch", "numpy", "jax", "fcntl", "resource", "pwd", "termios", "pynvml"]))
        del os.fork, os.setsid, os.getuid, signal.SIGKILL, signal.sigtimedwait, signal.pthread_sigmask
        from whyoom.cli import main
        main()
    """)
    result = bench.bare(sys.executable, script, "explain", "-", stdin=MESSAGE, env={"PYTHONIOENCODING": "cp1252"})

    assert (result.status, result.stderr) == (0, "")
    assert "64.0 MiB" in result.stdout
