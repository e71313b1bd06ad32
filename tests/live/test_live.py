"""The live view, in a pseudo-terminal whose screen is emulated, and through a pipe."""

import re
import signal

import pytest
from bench import WHYOOM, Bench, marked_line, wait_until
from terminal import Terminal

PILES = """
    import os, time
    from parts import ByHand, batch, update, widening

    model = widening(8, out=256)
    optimizer, kept = ByHand(model), []
    while not os.path.exists("enough"):
        output = model(batch())
        update(optimizer, output.mean())
        if os.path.exists("go") and len(kept) < 400:
            kept.append(output.detach())  # change this
        time.sleep(0.02)
"""


def leave(terminal, by):
    """Returns what was written after the screen was given back."""
    terminal.process.send_signal(by)
    wait_until(lambda: terminal.text() and terminal.process.poll() is not None)
    terminal.text()
    terminal.close()
    _, left, after = terminal.written.rpartition(b"\x1b[?1049l")
    assert (terminal.process.returncode, bool(left), b"\x1b[?25h" in terminal.written) == (0, True, True)
    return after.decode()


def test_a_recording_in_progress_shows_its_growth_and_finding_as_they_appear(tmp_path):
    bench = Bench(tmp_path)
    script = bench.script(PILES)
    with bench.start(*WHYOOM, "run", "--out", "out", script) as job:
        try:
            wait_until(lambda: list(tmp_path.glob("out/*/*.probe.*")))
            terminal = Terminal(bench, *WHYOOM, "watch", "out")
            piped = bench.start(*WHYOOM, "watch", "--json", "report.json", job.pid)
            before = terminal.until(r"step \d+")
            (tmp_path / "go").touch()
            during = terminal.until(r"(?s)[\d.]+ MiB.*`kept`.*held .*█")
            after = leave(terminal, signal.SIGINT)
            assert job.poll() is None
        finally:
            (tmp_path / "enough").touch()
        job.communicate()
    result = bench.finish(piped)

    assert "kept" not in before
    assert re.search(r"host +[\d.]+ [MG]iB now, peak .* of .* ▁.*█", during)
    assert f"job.py:{marked_line(script)}     kept.append(output.detach())" in during
    assert "outputs-piled-up" in after
    assert (result.outcome["status"], result.causes) == ("finished", ["outputs-piled-up"])
    assert len(re.findall(r"(?m)^0:00:\d\d, .*`kept`", result.stdout)) == 1
    assert "\x1b" not in result.stdout


@pytest.mark.parametrize(("rows", "columns", "env"), [(24, 100, {}), (6, 40, {"PYTHONIOENCODING": "ascii"})])
def test_a_process_is_shown_with_its_name_as_text(bench, rows, columns, env):
    grows = "print(flush=True); input(); kept = b'x' * (200 << 20); input()"
    with bench.start("python", bench.script(grows, "j.py").name, "[red]\x1b[2J") as job:
        job.stdout.readline()
        terminal = Terminal(bench, *WHYOOM, "watch", job.pid, rows=rows, columns=columns, env=env)
        terminal.until(r"host +\d+\.\d MiB now")
        print(file=job.stdin, flush=True)
        screen = terminal.until(r"host +2\d\d MiB now")
        after = leave(terminal, signal.SIGTERM)
        job.communicate("\n")

    assert "[red]?[2J" in screen
    assert str(job.pid) in after


def test_a_recording_whose_supervisor_was_killed_is_not_watched_for_ever(bench, said):
    with bench.start(*WHYOOM, "run", "--out", "out", "sh", "-c", "echo; read line") as job:
        job.stdout.readline()
        job.kill()
        result = bench.bare(*WHYOOM, "watch", "out")

    assert result.status == 0
    said(result.stdout.partition("\n\n")[0])


@pytest.mark.parametrize("arguments", [["nothing"], ["."], ["--out", "a", "."]])
def test_what_cannot_be_watched_gets_one_line(bench, arguments, said):
    result = bench.bare(*WHYOOM, "watch", *arguments)

    assert (result.status, result.stderr.count("\n")) == (2, 1)
    said(result.stderr)
