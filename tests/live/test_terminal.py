"""Typed into a real shell with job control, a job behaves under whyoom as it does bare."""

import re
import shlex

import pytest
from bench import WHYOOM, wait_until
from terminal import Terminal

OBSERVED = shlex.join([*WHYOOM, "run"])


@pytest.fixture
def shell(bench):
    terminal = Terminal(bench, "bash", "--norc", "--noprofile", "-i", rows=60, env={"PS1": "ready$?> ", "HISTFILE": ""})
    terminal.until("ready0>")
    yield terminal
    terminal.close()
    terminal.process.wait()


def converse(shell, prefix, command, *exchanges):
    """Each exchange is what to wait for and what to type then. Gives the screen up to the job's end, and its status."""
    shell.type(f"printf '\\033[H\\033[2J'; {prefix} {command}\n")
    for awaited, keys in exchanges:
        shell.until(awaited)
        shell.type(keys)
    screen = shell.until(r"(?s)the end\n.*ready\d+>\s*$")
    shell.type("printf '\\033[H\\033[2J'\n")
    wait_until(lambda: "the end" not in shell.text())
    lines = [line for line in screen.partition("the end")[0].splitlines() if command not in line]
    return lines, int(re.findall(r"ready(\d+)>", screen)[-1])


def test_a_progress_bar_a_prompt_and_the_debugger_look_the_same(bench, shell):
    bench.script("""
        import getpass, os, sys, numpy, tqdm

        rows = []
        for _ in tqdm.trange(30, bar_format="{bar}| {n}"):
            rows.append(numpy.ones((1024, 1024))[0])
        name, word = input("name? "), getpass.getpass("word? ")
        breakpoint()
        print(name, len(word), [stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)])
        print(os.get_terminal_size(2), os.tcgetpgrp(0) == os.getpgrp(), "the end")
    """)
    exchanges = [("name\\?", "Adx\x7fa\n"), ("word\\?", "hidden\n"), ("Pdb", "len(rows)\n"), ("\n30\n", "next\n")]
    exchanges.append((r"(?s)Ada 6.*Pdb", "continue\n"))
    bare, observed = (converse(shell, prefix, "python job.py", *exchanges) for prefix in ("", OBSERVED))

    assert observed == bare
    assert bare[0][0] == "█" * 95 + "| 30"
    assert "Ada 6 [True, True, True]" in bare[0]


HEARS = """
    import os, select, signal

    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told)
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGCONT):
        signal.signal(number, lambda *_: None)
    print("listening", flush=True)
    names = []
    while "SIGQUIT" not in names or select.select([heard], [], [], 0.4)[0]:
        names.append(signal.Signals(os.read(heard, 1)[0]).name)
        print("heard", len(names), flush=True)
    print(*names, "the end")
    raise SystemExit(3)
"""


def test_ctrl_c_and_ctrl_z_reach_the_job_once(bench, shell):
    bench.script(HEARS)
    exchanges = [("listening", "\x03"), ("heard 1", "\x1a"), ("ready148>", "fg\n"), ("heard 2", "\x03")]
    exchanges.append(("heard 3", "\x1c"))
    bare, observed = (converse(shell, prefix, "python job.py", *exchanges) for prefix in ("", OBSERVED))

    assert observed == bare
    assert (bare[0][-1], bare[1]) == ("SIGINT SIGCONT SIGINT SIGQUIT ", 3)


def test_ctrl_c_ends_a_job_whose_wrapper_makes_a_group_of_its_own(bench, shell):
    bench.script("""
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("asleep", flush=True)
        signal.sigwait([signal.SIGINT])
        print("interrupted, the end")
    """)
    command = "timeout 90 python job.py"
    bare, observed = (converse(shell, prefix, command, ("asleep", "\x03")) for prefix in ("", OBSERVED))

    assert observed == bare
    assert bare[0][-1].endswith("interrupted, ")
