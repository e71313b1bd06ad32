"""Wherever and however a job is started, it runs as it would bare, and is still diagnosed."""

import os
import shutil

import pytest
from bench import STEADY, WHYOOM, require

PINS = """
import numpy
rows = [numpy.full((1024, 1024), index)[0] for index in range(16)]
print(sum(map(sum, rows)), flush=True)
"""
FOUND = ["view-pins-storage"]


def run_both(bench, *command, **options):
    bare, observed = bench.bare(*command, **options), bench.run(*command, **options)
    assert (observed.status, observed.stdout) == (bare.status, bare.stdout)
    assert bare.stdout, bare.stderr
    assert observed.stderr.startswith(bare.stderr)
    return observed


@pytest.mark.parametrize(
    "command",
    [
        ["python", "-m", "job"],
        ["python", "-c", PINS],
        ["sh", "-c", "cd / && exec python $OLDPWD/job.py"],
        ["bash", "-ec", "echo before; (python job.py | cat) && echo after"],
        ["env", "-u", "PYTHONPATH", "nice", "nohup", "python", "job.py"],
        ["python", "-c", "import numpy, os, sys; os.execv(sys.executable, [sys.executable, 'job.py'])"],
        ["python", "-c", "import job, os; os._exit(0)"],
    ],
    ids=["-m", "-c", "exec", "pipeline", "env", "os.exec", "os._exit"],
)
def test_each_way_to_start_and_end(bench, command):
    bench.script(PINS)

    assert run_both(bench, *command).causes == FOUND


def test_an_isolated_interpreter_is_measured_from_outside_and_the_report_says_so(bench):
    result = run_both(bench, "python", "-I", bench.script(PINS))

    assert result.host["peak_bytes"] > 128 << 20
    assert any("-I" in note for note in result.report["notes"]), result.report["notes"]


def test_spaces_accents_and_bytes_in_every_path(bench):
    bench.folder /= "mes données \udcff: 1"
    bench.folder.mkdir()
    bench.script(PINS, "première étape.py")
    result = run_both(bench, "python", "première étape.py")
    (recording,) = (bench.folder / ".whyoom").glob("prem*")

    assert result.causes == bench.explain(recording).causes == FOUND
    assert result.finding["where"]["file"].endswith("première étape.py")


@pytest.mark.parametrize("out", [[], ["--out", "shared"]])
def test_two_runs_at_once_in_one_folder_keep_to_their_own(bench, out):
    meets = "import os, sys, time\nopen(sys.argv[1], 'w')\nwhile not os.path.exists(sys.argv[2]): time.sleep(0.01)\n"
    bench.script(meets + f"exec({PINS!r} * (sys.argv[1] == 'a'))")
    runs = [bench.start(*WHYOOM, "run", *out, "job.py", *names) for names in ("ab", "ba")]
    faulty, healthy = map(bench.finish, runs)

    assert (faulty.status, healthy.status) == (0, 0)
    assert (FOUND[0] in faulty.stderr, FOUND[0] in healthy.stderr) == (True, False)
    assert len({head.parent for head in bench.folder.glob("**/*.supervisor.head*")}) == 2


def as_nobody(bench, *command):
    """The tests' own folders are private to root, so it keeps the right to read anything, and no other."""
    if os.getuid():
        return bench.bare(*command)
    require(shutil.which("setpriv"), "setpriv")
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return bench.bare("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *reading, *command)


def test_an_ordinary_user_in_a_read_only_folder_gets_a_recording_elsewhere(bench):
    bench.script(PINS)
    (bench.folder / "tmp").mkdir()
    (bench.folder / "tmp").chmod(0o777)
    bench.environment["TMPDIR"] = str(bench.folder / "tmp")
    bench.folder.chmod(0o555)
    bare, observed = as_nobody(bench, "python", "job.py"), as_nobody(bench, *WHYOOM, "run", "job.py")
    bench.folder.chmod(0o755)
    (recording,) = bench.folder.glob("tmp/whyoom-*/job-*")

    assert (observed.status, observed.stdout) == (bare.status, bare.stdout) == (0, "122880\n")
    assert recording.stat().st_uid != 0
    assert str(recording) in observed.stderr.replace("\n", "")
    assert bench.explain(recording).causes == FOUND


def test_a_daemon_outlives_the_job_and_whyoom_does_not_wait_for_it(bench):
    bench.script("""
        import os, time, numpy

        if not os.fork():
            os.setsid()
            if not os.fork():
                while not os.path.exists("go"):
                    time.sleep(0.01)
                os.write(2, b"still here")
                os.rename("go", f"sum-{numpy.ones(1 << 24).sum():.0f}")
            os._exit(0)
        os.wait()
    """)
    for prefix in (["python"], [*WHYOOM, "run", "--out", "out"]):
        with bench.start(*prefix, "job.py") as process:
            assert process.wait(60) == 0
            shutil.rmtree(bench.folder / "out", ignore_errors=True)
            (bench.folder / "go").touch()
            assert process.stderr.read().endswith("still here")
        (bench.folder / f"sum-{1 << 24}").unlink()


def test_forks_from_threads_while_others_allocate_never_hang(bench):
    bench.script("""
        import os, threading, warnings, numpy

        warnings.simplefilter("ignore")
        statuses, kept = [], []

        def allocate():
            while len(statuses) < 60:
                numpy.ones(1 << 17).sum()

        def fork():
            for _ in range(30):
                if not (child := os.fork()):
                    os._exit(int(numpy.ones(1 << 20).mean()) + 6)
                statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

        threads = [threading.Thread(target=work) for work in (allocate, allocate, fork, fork)]
        for thread in threads:
            thread.start()
        for _ in range(20):  # so that some forks fall within a look
            kept.append(numpy.ones(1 << 20))
        for thread in threads:
            thread.join()
        print(statuses == [7] * 60)
    """)

    assert run_both(bench, "python", "job.py").stdout == "True\n"


def test_the_users_own_preloaded_malloc_sees_every_call(bench):
    source = """
        #include <stddef.h>
        void *__libc_malloc(size_t);
        int odd_ones;
        void *malloc(size_t size) { odd_ones += size == 1234567 || size == 1237; return __libc_malloc(size); }
    """
    assert bench.bare("cc", "-shared", "-fPIC", bench.script(source, "own.c"), "-o", "own.so").status == 0
    bench.script("""
        import ctypes
        own = ctypes.CDLL(None)
        count = ctypes.c_int.in_dll(own, "odd_ones")
        count.value = 0
        own.malloc(1234567), own.malloc(1237)
        print(count.value)
    """)

    assert run_both(bench, "python", "job.py", env={"LD_PRELOAD": f"{bench.folder}/own.so"}).stdout == "2\n"


@pytest.mark.slow
def test_torch_profiler_reports_what_it_would_have(bench):
    bench.script("""
        import torch
        from parts import ByHand, batch, update, widening

        model, kept = widening(8, out=1024), []
        optimizer = ByHand(model)
        with torch.profiler.profile(profile_memory=True, record_shapes=True) as profile:
            for _ in range(20):
                output = model(batch())
                update(optimizer, output.mean())
                kept.append(output.detach())
        print(sorted((each.key, each.count, each.self_cpu_memory_usage) for each in profile.key_averages()))
    """)
    bare, observed = bench.bare("python", "job.py"), bench.run("job.py", env=STEADY)

    assert "aten::addmm" in bare.stdout
    assert (observed.stdout, observed.causes) == (bare.stdout, ["outputs-piled-up"])


def test_huge_and_deep_structures_keep_the_search_within_its_budget(bench):
    bench.script("""
        import numpy, resource

        class Link:
            def __init__(self, before):
                self.before, self.value = before, numpy.ones(2)

        items, nested, linked = [None] * 10_000_000, numpy.ones(9), None
        for _ in range(100_000):
            nested, linked = [nested], Link(linked)
        buffers = [[(numpy.ones(32), numpy.ones(32)) for _ in range(15_000)] for _ in range(8)]
        rows = []
        for index in range(24):
            rows.append(numpy.full((1024, 1024), index)[0])
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)
    """)
    bare, observed = bench.bare("python", "job.py"), bench.run("job.py")
    holders = {each["held_by"].partition(",")[0]: each["bytes"] for each in observed.report["holders"]}

    assert int(observed.stdout) - int(bare.stdout) < 100 << 20, "naming them all would take 400 MiB"
    assert (observed.causes, observed.finding["holder"]) == (FOUND, "rows")
    assert holders["buffers[…]"] == pytest.approx(8 * 15_000 * 2 * 32 * 8, rel=0.1)


def test_an_exception_in_any_function_of_pytorchs_or_numpys_adapter_leaves_the_job_alone(bench):
    work = """
        import numpy, torch, torch._dynamo

        torch.manual_seed(0)
        model, data = torch.nn.Linear(8, 1), torch.from_numpy(table := numpy.ones((8, 8), "float32"))
        optimizer = torch.optim.Adam(model.parameters())
        for batch in torch.utils.data.DataLoader(data, 4, num_workers=1):
            (loss := model(batch).sum()).backward()
            optimizer.step()
        print(loss.item())
    """

    assert len(bench.sabotage("python", "base|numpy|torch.*", work)) > 35
