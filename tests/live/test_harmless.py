"""Observing neither cures nor causes: each job runs bare and under whyoom, and must behave alike."""

import signal

import pytest
from bench import JOBS, WHYOOM
from words import OWN_FAULT


def run_both(bench, text, **options):
    script = bench.script(text)
    bare, observed = bench.bare("python", script, **options), bench.run("python", script, **options)
    assert observed.stdout == bare.stdout
    assert observed.status == bare.status
    return bare, observed


def test_output_and_final_loss_are_the_same(bench):
    bare, observed = run_both(
        bench,
        """
        import random, sys, numpy, torch
        from torch.utils.data import DataLoader, TensorDataset

        random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(8, 512), torch.nn.Dropout(), torch.nn.Linear(512, 1))
        optimizer = torch.optim.Adam(model.parameters())
        for x, y in DataLoader(TensorDataset(torch.randn(9000, 8), torch.randn(9000, 1)), 900, True, num_workers=2):
            loss = (model(x) - y).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(loss.item().hex(), random.random(), numpy.random.rand(), torch.rand(1).item(), sys.stdin.read())
        print(sorted(name for name in sys.modules if not name.startswith("_whyoom")), sys.path)
        """,
        stdin="typed in",
    )

    assert "typed in" in bare.stdout
    assert observed.stderr.startswith(bare.stderr)
    assert observed.outcome["steps"] == 10


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("sys.exit(7)", 7),
        ("os._exit(9)", 9),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("ctypes.string_at(0)", -signal.SIGSEGV),
        ("raise KeyboardInterrupt", -signal.SIGINT),
    ],
)
def test_whyoom_ends_as_the_job_ended(bench, ending, status):
    _, observed = run_both(bench, f"import ctypes, os, signal, sys; print('out', flush=True); {ending}")

    assert observed.status == status
    assert (observed.outcome["status"], observed.outcome["ran_out_of"]) == ("failed", None)
    assert observed.outcome["exit_code"] == (status if status > 0 else 128 - status)


def test_a_traceback_through_a_model_has_no_extra_frames(bench, said):
    bare, observed = run_both(bench, "import torch; torch.nn.Sequential(torch.nn.Linear(2, 2))(torch.ones(3))")

    assert "Traceback" in bare.stderr
    assert observed.stderr.startswith(bare.stderr)
    said(observed.outcome["summary"])


def test_the_job_finds_no_new_descriptor_handler_or_blocked_signal(bench):
    bare, _ = run_both(
        bench,
        """
        import gc, os, sys, numpy

        arrays = [numpy.ones(1 << 20) for _ in range(20)]
        print(os.listdir("/proc/self/fd"), gc.isenabled(), gc.get_threshold(), gc.callbacks, sys.meta_path[-1])
        print([line for line in open("/proc/self/status") if line.startswith(("SigBlk", "SigIgn", "SigCgt", "Thr"))])
        """,
    )

    assert "SigCgt" in bare.stdout


@pytest.mark.slow
def test_torch_compile_still_compiles_the_same_graphs(bench):
    bare, observed = run_both(
        bench,
        """
        import torch
        from torch._dynamo.utils import counters

        torch.manual_seed(0)
        graphs = []
        def backend(graph, inputs):
            graphs.append([str(node.target) if node.op != "call_function" else node.name for node in graph.graph.nodes])
            return graph

        def model():
            return torch.nn.Sequential(torch.nn.Linear(8, 2048), torch.nn.Tanh(), torch.nn.Linear(2048, 1))

        inducted, inner = torch.compile(model(), fullgraph=True), model()
        optimizer = torch.optim.Adam([*inducted.parameters(), *inner.parameters()])
        forward = torch.compile(lambda x: inner(x).mean(), backend=backend, fullgraph=True)
        step = torch.compile(optimizer.step, backend=backend)
        for _ in range(5):
            loss = inducted(torch.randn(4096, 8)).mean() + forward(torch.randn(4096, 8))
            optimizer.zero_grad()
            loss.backward()
            step()
        print(counters["stats"]["unique_graphs"], sum(counters["graph_break"].values()), loss.item(), graphs)
        """,
        env={"TORCHINDUCTOR_CACHE_DIR": str(bench.folder / "cache")},
    )

    assert int(bare.stdout.split()[0]) >= 3
    assert observed.outcome["steps"] == 5


def test_objects_die_at_the_same_statement(bench):
    bare, observed = run_both(
        bench,
        """
        import sys, weakref, torch
        from parts import ByHand, batch, update, widening

        def watched(name, value):
            weakref.finalize(value, lambda: print(name, "died at line", sys._getframe(2).f_lineno)).atexit = False
            return value

        def train():
            model, kept = watched("model", widening(depth=1, out=1024)), []
            optimizer = ByHand(model)
            for step in range(20):
                scratch = watched("scratch", torch.ones(1 << 20))
                x = watched("x", batch())
                output = watched("output", model(x))
                del scratch
                update(optimizer, watched("loss", output.mean()))
                if step < 0:
                    kept.append(None)
                else:
                    kept.append(watched("kept", output.detach()))
                x = output = None
                model(watched("argument", batch(2)))

        train()
        print("done")
        """,
    )

    assert bare.stdout.count("died") == 20 * 6 + 1
    assert observed.causes == ["outputs-piled-up"], "the looks must have run"


def test_collections_fall_on_the_same_steps(bench):
    bare, observed = run_both(
        bench,
        """
        import gc, torch

        class Clip:
            def __init__(self):
                self.frames = torch.ones(1 << 19)
                self.parts = [{"clip": self, "span": (index, [])} for index in range(2)]

        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        collections, step = [], 0
        gc.callbacks.append(lambda phase, info: collections.append(f"{step}/{info['generation']}/{info['collected']}"))
        gc.collect()
        collections.clear()
        for step in range(1500):
            clip = Clip()
            optimizer.zero_grad()
            model(clip.frames[:8]).sum().backward()
            optimizer.step()
        print(*collections[1::2])
        """,
    )

    assert len(bare.stdout.split()) > 12
    assert observed.causes == ["uncollected-garbage"], "the search for garbage must have run"


def test_looking_runs_none_of_the_jobs_code(bench):
    bare, observed = run_both(
        bench,
        """
        import os, torch

        def loud(*arguments):
            os.write(1, b"touched\\n")
            raise RuntimeError

        class Hostile:
            __getattribute__ = __repr__ = __len__ = __iter__ = __bool__ = __eq__ = __hash__ = loud
            __dict__ = __class__ = property(loud)

        class Pile(list):
            __len__ = __iter__ = __getitem__ = __repr__ = loud

        class Subclass(torch.Tensor):
            __torch_function__ = classmethod(loud)

        model, box, pile = torch.nn.Linear(8, 1024), Hostile(), Pile()
        box.pile, box.odd = pile, torch.Tensor._make_subclass(Subclass, torch.ones(1 << 20))
        others = [torch.ones(2).to_sparse(), torch.ones(2, device="meta"), torch.empty(0), torch.nn.LazyLinear(2)]
        del pile
        with torch.no_grad():
            for _ in range(20):
                list.append(object.__getattribute__(box, "pile"), model(torch.ones(2048, 8)))
        """,
    )

    assert (bare.status, bare.stdout) == (0, "")
    assert observed.finding["holder"] == "box.pile"


def test_a_debugger_keeps_its_trace(bench):
    script = JOBS / "faulty" / "metric_graphs.py"
    bare, observed = run_both(
        bench,
        f"""
        import runpy, sys, torch

        def debugger(frame, event, argument):
            pass

        sys.settrace(debugger)
        runpy.run_path({str(script)!r})
        print(sys.gettrace() is debugger)
        """,
    )

    assert bare.stdout == "True\n"
    assert observed.causes == ["graph-retained"]


def test_the_users_own_sitecustomize_runs(bench):
    bench.script("MARK = 'the users own'", "site/sitecustomize.py")
    bare, _ = run_both(bench, "import sys; print(sys.modules['sitecustomize'].MARK)", env={"PYTHONPATH": "site"})

    assert bare.stdout == "the users own\n"


def test_a_wrapper_that_replaces_pythonpath_does_not_shut_the_probe_out(bench):
    result = bench.run("sh", "-c", f"PYTHONPATH={JOBS} python {JOBS / 'faulty' / 'numpy_slices.py'}")

    assert result.causes == ["view-pins-storage"]


def test_a_signal_to_whyoom_reaches_the_job(bench):
    script = bench.script("""
        import signal, sys, time
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(print("saving") or 5))
        print("ready", flush=True)
        time.sleep(60)
    """)
    process = bench.start(*WHYOOM, "run", script)
    process.stdout.readline()
    process.send_signal(signal.SIGUSR1)
    result = bench.finish(process)

    assert (result.status, result.stdout) == (5, "saving\n")


def test_an_exception_from_a_signal_handler_is_never_swallowed(bench):
    result = bench.run(
        bench.script("""
            import signal, torch

            class Timeout(Exception):
                pass

            def ring(*_):
                raise Timeout

            signal.signal(signal.SIGALRM, ring)
            model, x = torch.nn.Linear(1, 1), torch.ones(1)
            for caught in range(300):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.001)
                    for _ in range(100_000):
                        model(x)
                    raise SystemExit("the timeout was lost")
                except Timeout:
                    pass
        """)
    )

    assert result.status == 0, result.stderr


def test_a_fault_in_the_probe_stops_the_recording_and_not_the_job(bench):
    script = bench.script("""
        import sys, torch

        sys.modules["_whyoom.observe.probe.looks.census"].Census.unclaimed = None
        print(torch.nn.Linear(1, 1)(torch.ones(1)).shape)
    """)
    result = bench.bare(*WHYOOM, "run", script)

    assert (result.status, result.stdout) == (0, "torch.Size([1])\n")
    assert OWN_FAULT.search(" ".join(result.stderr.split()))[0].startswith("(TypeError")


def test_the_job_survives_the_loss_of_the_recordings_folder(bench):
    # In one step: deleting it file by file would race with the files that whyoom is still making.
    script = bench.script("import os, numpy; os.rename('out', 'gone'); print(numpy.ones(1 << 25).sum())")
    result = bench.bare(*WHYOOM, "run", "--out", "out", script)

    assert (result.status, result.stdout) == (0, "33554432.0\n")
    assert "Traceback" not in result.stderr


def test_dlsym_still_answers_each_library_as_it_would_have(bench):
    """The tap stands in for dlsym, whose answer depends on who asks, and defines names that may not be there."""
    layer = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        int layers(void) { int (*next)(void) = dlsym(RTLD_NEXT, "layers"); return next ? 1 + next() : 1; }
    """
    for name in ("first", "second"):
        assert bench.bare("cc", "-shared", "-fPIC", bench.script(layer, "layer.c"), "-o", f"{name}.so").status == 0
    script = bench.script("import ctypes; print(ctypes.CDLL(None).layers(), hasattr(ctypes.CDLL(None), 'cudaMalloc'))")
    result = bench.run(script, env={"LD_PRELOAD": f"{bench.folder}/first.so:{bench.folder}/second.so"})

    assert result.stdout == "2 False\n"


def test_each_caller_keeps_its_own_cuda_runtime(bench):
    for version in (11, 12):
        runtime = bench.script(f"int cudaMalloc(void **to, long size) {{ return {version}00; }}", "runtime.c")
        user = bench.script(
            "int cudaMalloc(void **, long); int ask(void) { void *to; return cudaMalloc(&to, 1) / 100; }", "user.c"
        )
        library = bench.folder / f"libcudart.so.{version}"
        assert bench.bare("cc", "-shared", "-fPIC", runtime, "-o", library).status == 0
        assert bench.bare("cc", "-shared", "-fPIC", user, library, "-o", f"user{version}.so").status == 0
    script = bench.script("import ctypes; print([ctypes.CDLL(f'./user{each}.so').ask() for each in (11, 12)])")

    assert bench.run(script).stdout == "[11, 12]\n"
