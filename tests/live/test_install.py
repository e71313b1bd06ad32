"""Installed outside the checkout, whyoom diagnoses a job in an environment that does not have it."""

import shutil
import subprocess
import sys
import sysconfig

import pytest
from bench import JOBS, ROOT, Bench

LEAK = JOBS / "faulty" / "closure_collects.py"


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The sources alone, with nothing built."""
    copy = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__"))
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md"):
        shutil.copy(ROOT / name, copy)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m test"):
        call("git", *command.split(), cwd=copy)
    return copy


@pytest.fixture(scope="module")
def jobs_python(tmp_path_factory):
    """It borrows PyTorch from the tests' environment. A borrowed folder's editable installs stay invisible."""
    folder = tmp_path_factory.mktemp("job")
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert "No module named 'whyoom'" in Bench(folder).bare(folder / "bin/python", "-c", "import whyoom").stderr
    return folder / "bin" / "python"


def install(bench, source, env=None):
    folder = bench.folder / "with a space"
    call(sys.executable, "-m", "venv", folder)
    installed = bench.bare(folder / "bin/python", "-m", "pip", "install", "--no-cache-dir", source, env=env)
    assert installed.status == 0, installed.stderr
    return [folder / "bin" / "whyoom", "run", "--json", "report.json"]


@pytest.mark.parametrize("route", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_whyoom_diagnoses_a_job_in_another_environment(bench, repository, jobs_python, route):
    source = f"git+file://{repository}"
    if route == "wheel":
        call(sys.executable, "-m", "build", "--outdir", bench.folder, repository)  # by way of the source archive
        (source,) = bench.folder.glob("whyoom-*-py3-none-linux_*.whl")
    result = bench.bare(*install(bench, source), jobs_python, LEAK)

    assert (result.status, result.causes, result.report["notes"]) == (0, ["outputs-piled-up"], [])
    result.assert_accounted_for()


@pytest.mark.slow
def test_without_a_compiler_it_installs_and_says_what_is_missing(bench, repository, jobs_python, said):
    result = bench.bare(*install(bench, f"git+file://{repository}", {"CC": "false"}), jobs_python, LEAK)

    assert result.host["peak_bytes"] > 300 << 20
    said(result.report["notes"][0])
