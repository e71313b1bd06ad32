import compileall
import contextlib
import os
import re
import subprocess

import pytest
from bench import ROOT, Bench, require
from situations import SITUATIONS, Trial
from words import steady

_ON_CUDA = ("test_gpu_", "test_virtual_card", "test_real_gpu")
# For whichever worker is free first.
_ON_EITHER = ("test_command_line", "test_install", "test_record", "test_sandbox", "test_signals", "test_survival")
_ON_EITHER += ("test_terminal", "test_sanitizers", "test_assumptions", "test_secrets", "test_own_failures")
_ON_EITHER += (
    "test_plans",
    "test_levers",
    "test_report_files",
    "test_inheritance",
    "test_online",
    "test_cgroup",
    "test_stderr",
    "test_completion",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two jobs that map one library share its pages, and so move each other's peaks. They take turns."""
    for item in items:
        if item.path.parent.name == "frameworks":
            group = "large runtimes" if re.search("tf|tensorflow|jax|keras|julia", item.name) else "other runtimes"
        elif item.path.parent.name != "live" or item.path.name.startswith(_ON_EITHER):
            group = item.path.stem
        else:
            group = "cuda build" if item.path.name.startswith(_ON_CUDA) else "cpu build"
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_sessionstart(session):
    """An editable install has no bytecode, and under PYTHONDONTWRITEBYTECODE each run would compile whyoom anew."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(ROOT / "src" / "whyoom", quiet=2)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def said(request, snapshot):
    """Holds some of whyoom's words to their snapshot. Figures count too, unless a live job gave them."""
    with_figures = request.path.parent.name in ("unit", "replay")

    def check(*words):
        assert steady(words if len(words) > 1 else words[0], with_figures) == snapshot

    return check


@pytest.fixture(params=SITUATIONS)
def trial(request, bench):
    prefix, options = SITUATIONS[request.param]
    require(subprocess.run([*prefix, "true"]).returncode == 0, "user namespaces")
    return Trial(bench, prefix, options)


@pytest.fixture
def machine_with_cards(bench, tmp_path_factory):
    return lambda total, count=1: bench.install_cards(tmp_path_factory.mktemp("cards"), total, count)


@pytest.fixture
def neighbour(bench):
    with contextlib.ExitStack() as processes:
        yield lambda mebibytes: processes.enter_context(bench.neighbour(mebibytes))


@pytest.fixture
def stacks_python():
    require(os.environ.get("WHYOOM_TEST_STACKS_PYTHON"), "the libraries that `make test-stacks` installs")
    return os.environ["WHYOOM_TEST_STACKS_PYTHON"]
