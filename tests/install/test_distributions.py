"""What `make wheel` builds, installed as the manual says, where there is no compiler."""

import json
import platform
import re
import subprocess
import zipfile

import pytest
from bench import GIB, ROOT, marked_line
from machines import INSTALLERS, Machine, built, python

import whyoom
from whyoom.base.cards import CARDS

pytestmark = pytest.mark.install

LEAK = """
    import numpy

    rows = []
    for _ in range(30):
        rows.append(numpy.ones((1024, 1024))[0])  # change this
"""
ON_A_CARD = """
    import ctypes

    card, number = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(128)
    assert card.cuMemAlloc_v2(bytes(8), ctypes.c_size_t(1 << 30)) == 0
    assert card.ncclGetUniqueId(number) == 0 and any(number.raw)
    assert card.cuMemExportToShareableHandle(ctypes.byref(ctypes.c_int()), None, 1) == 0
    open("stray", "w").close()
"""


@pytest.fixture
def machine(bench):
    return Machine(bench)


def assert_whole(machine, jobs_version="3.8"):
    """The tap and the probe name a leak in another Python, and the virtual card runs in a sandbox."""
    bench, run = machine.bench, ["whyoom", "run", "--json", "report.json"]
    version = machine.run("whyoom", "--version")
    assert (version.stdout, version.stderr) == (f"whyoom {whyoom.__version__}\n", "")

    leak = machine.run(*run, "--html", "page.html", python(jobs_version), bench.script(LEAK))
    assert (leak.status, leak.causes, leak.report["notes"]) == (0, ["view-pins-storage"], []), leak.stderr
    assert leak.finding["where"]["line"] == marked_line(bench.folder / "job.py")
    assert "view-pins-storage" in (bench.folder / "page.html").read_text()
    leak.assert_accounted_for()

    trial = machine.run(*run, "--gpu", "t4", python(jobs_version), bench.script(ON_A_CARD, "card.py"))
    assert (trial.status, trial.gpu["peak_bytes"]) == (0, GIB + CARDS["t4"].context), trial.stderr
    assert not (bench.folder / "stray").exists()


def test_the_wheel_has_every_file_and_no_other():
    listed = subprocess.check_output(["git", "ls-files", "whyoom"], cwd=ROOT / "src", text=True).splitlines()
    libraries = [f"whyoom/native/libwhyoom_{name}.so" for name in ("tap", "card", "retry", "reads")]
    expected = {*(name for name in listed if not name.endswith((".c", ".h"))), *libraries}
    with zipfile.ZipFile(built("*.whl")) as wheel:
        files = {name for name in wheel.namelist() if ".dist-info/" not in name and not name.endswith("/")}

    assert files == {*expected, "whyoom/observe/probe/guest.so"}


def test_the_libraries_need_only_glibc_2_17_and_search_no_folder(bench):
    audit = bench.bare(INSTALLERS / "auditwheel", "show", built("*.whl")).stdout
    zipfile.ZipFile(built("*.whl")).extractall(bench.folder)
    sections = bench.bare("readelf", "--dynamic", *bench.folder.rglob("*.so")).stdout

    assert f'following platform tag: "manylinux_2_17_{platform.machine()}"' in " ".join(audit.split())
    assert re.findall(r"\((SONAME|RPATH|RUNPATH)\).*\[(.*)\]", sections) == [("SONAME", "libcuda.so.1")]


@pytest.mark.parametrize(
    ("installer", "version"), [("pip", "3.10"), ("pipx", "3.11"), ("uv", "3.12"), ("uv", "3.13"), ("pip", "3.14")]
)
def test_the_wheel_is_whole_without_a_compiler(machine, installer, version):
    machine.install(installer, built("*.whl"), version)

    assert_whole(machine)


@pytest.mark.parametrize(
    ("installer", "version", "option"), [("pip", "3.10", "--prefer-binary"), ("uv", "3.13", "--no-build")]
)
def test_the_wheel_is_whole_under_glibc_2_17(machine, installer, version, option):
    machine.take_glibc_2_17()
    assert (
        machine.output(python(version), "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))") == "glibc 2.17\n"
    )
    machine.install(installer, built("*.whl"), version, option)

    assert_whole(machine, jobs_version=version)


def test_fix_sweep_and_a_recorded_block_work_under_glibc_2_17(machine, bench):
    """These need the other libraries, the tap when it comes late, and the older LibCST that has wheels there."""
    machine.take_glibc_2_17()
    machine.install("pip", built("*.whl"), "3.12", "--prefer-binary")
    own_python = machine.home / "venv/bin/python"

    machine.output("whyoom", "fix", "--json", "fix.json", own_python, bench.script(LEAK))
    assert ".copy()" in (bench.folder / "fix.json").read_text()

    sized = bench.script("import numpy, sys; numpy.ones(int(sys.argv[1]) << 17)", "sized.py")
    machine.output("whyoom", "sweep", "--json", "sweep.json", "--vary", "size=100,300", own_python, sized, "{size}")
    small, large = json.loads((bench.folder / "sweep.json").read_text())["cells"]
    assert large["peak_bytes"] - small["peak_bytes"] == pytest.approx(200 << 20, rel=0.1)

    block = """
        import numpy, whyoom

        with whyoom.record() as recording:
            rows = [numpy.ones((1024, 1024))[0] for _ in range(30)]
        print([finding.cause for finding in recording.report.findings], recording.report.notes)
    """
    assert machine.output(own_python, bench.script(block, "block.py")) == "['view-pins-storage'] []\n"


def source(route):
    """A git URL installs the last commit, and not the working tree."""
    return built("*.tar.gz") if route == "archive" else f"git+file://{ROOT}"


FROM_SOURCE = [("archive", "pip"), ("archive", "uv"), ("git", "pipx"), ("git", "uv")]
OVER_IT = {"pip": "--force-reinstall", "pipx": "--force", "uv": "--reinstall"}
AFRESH = {"PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1"}  # or one test would get the wheel that another built


@pytest.mark.parametrize(("route", "installer"), FROM_SOURCE)
def test_the_source_is_whole_with_a_compiler(bench, route, installer):
    with_a_compiler = bench.environment["PATH"]
    machine = Machine(bench)
    without = bench.environment["PATH"]
    bench.environment |= {**AFRESH, "PATH": with_a_compiler}
    machine.install(installer, source(route))
    bench.environment["PATH"] = without

    assert_whole(machine)


@pytest.mark.parametrize(("route", "installer"), FROM_SOURCE)
def test_the_source_without_a_compiler_says_what_is_missing_and_how_to_get_it(machine, bench, route, installer):
    bench.environment |= AFRESH
    machine.install(installer, source(route))
    job = [python("3.12"), bench.script(LEAK)]
    version = machine.run("whyoom", "--version")
    run = machine.run("whyoom", "run", "--json", "report.json", *job)
    trial = machine.run("whyoom", "run", "--gpu", "t4", *job)

    assert (version.status, run.status, trial.status) == (0, 0, 125)
    assert run.host["peak_bytes"] > 200 << 20
    for result in (version, run, trial):
        assert re.search("without a C compiler.*`make wheel`", " ".join(result.stderr.split()))

    machine.install(installer, built("*.whl"), "3.12", OVER_IT[installer])
    assert_whole(machine)


def test_a_missing_compiler_can_be_made_an_error(machine, bench):
    bench.environment |= {**AFRESH, "WHYOOM_REQUIRE_NATIVE": "1"}
    result = machine.run(INSTALLERS / "uv", "tool", "install", "--python", python("3.12"), source("archive"))

    assert result.status != 0
    assert re.search("gcc.*No such file|No such file.*gcc", result.stderr)
