"""Tab, typed into real shells. zsh and fish come with `make test-install`."""

import contextlib
import shutil

import pytest
from bench import WHYOOM, require
from terminal import Terminal

from whyoom.cli import VERBS

# How to start each, and how to load the completion.
SHELLS = {
    "bash": (["--norc", "--noprofile"], 'eval "$(whyoom --show-completion)"'),
    "zsh": (["--no-rcs"], 'autoload compinit; compinit -u -D; eval "$(whyoom --show-completion)"'),
    "fish": (
        ["--no-config", "--features=no-query-term"],
        "set fish_autosuggestion_enabled 0; whyoom --show-completion | source",
    ),
}
FURTHER_SHELLS = [pytest.param(name, marks=pytest.mark.install) for name in ("zsh", "fish")]


@contextlib.contextmanager
def shell(bench, name, setting_up):
    require(shutil.which(name), name)
    home = bench.folder / "home"
    home.mkdir(exist_ok=True)
    variables = {"HOME": str(home), "XDG_CONFIG_HOME": str(home / ".config"), "XDG_DATA_HOME": str(home / "data")}
    with contextlib.closing(Terminal(bench, name, *SHELLS[name][0], env=variables, columns=200)) as terminal:
        try:
            terminal.type(f"{setting_up}; echo is''ready\n")
            terminal.until("isready")
            yield terminal
        finally:
            terminal.process.kill()
            terminal.process.wait()


def after_tab(terminal, typed):
    """The arguments once Tab has been pressed. A mark is typed behind it, which shows when the shell is done."""
    terminal.type(f"whyoom {typed}\t%")
    line = next(line for line in terminal.until(r"whyoom .*%").splitlines()[::-1] if line.endswith("%"))
    terminal.type("\x15")  # Ctrl-U
    terminal.until(r"\A(?![\s\S]*whyoom .*%)")
    return line.partition("whyoom ")[2].removesuffix("%").strip()


@pytest.mark.parametrize("name", ["bash", *FURTHER_SHELLS])
def test_tab_completes_what_is_whyooms_and_leaves_the_job_its_own(bench, name):
    bench.script("", "train.py")
    completions = {
        "sw": "sweep",
        "run --lim": "run --limit",
        "fit --gpu rtx-409": "fit --gpu rtx-4090",
        "run --remedy pac": "run --remedy paced-gc",
        "run --sandbox ov": "run --sandbox overlay",
        "causes view-": "causes view-pins-storage",
        "explain tra": "explain train.py",
        "run --gpu t4 tra": "run --gpu t4 train.py",
        "run train.py --lim": "run train.py --lim",
        "run train.py --gpu rtx-409": "run train.py --gpu rtx-409",
    }
    with shell(bench, name, SHELLS[name][1]) as terminal:
        assert {typed: after_tab(terminal, typed) for typed in completions} == completions
    assert not (bench.folder / ".whyoom").exists()


def test_completion_can_be_installed_for_later_shells(bench):
    with shell(bench, "bash", "whyoom --install-completion; source ~/.bashrc") as terminal:
        assert after_tab(terminal, "expl") == "explain"


def test_a_tab_loads_only_the_verb_that_was_typed(bench):
    asking = {"_WHYOOM_COMPLETE": "complete_bash", "COMP_WORDS": "whyoom\nexplain\n--ht", "COMP_CWORD": "2"}
    result = bench.bare(*WHYOOM, env={**asking, "PYTHONVERBOSE": "1"})

    assert result.stdout == "--html\n"
    assert [verb for verb in VERBS if f"import 'whyoom.cli.{verb}'" in result.stderr] == ["explain"]
