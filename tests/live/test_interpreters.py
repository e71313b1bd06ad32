"""What the probe reads of an interpreter's insides. `make test-pythons` runs this under other versions."""

import os
import sys

import pytest
from bench import JOBS, ROOT, marked_line

pytestmark = pytest.mark.parametrize("python", os.environ.get("WHYOOM_TEST_PYTHONS", "").split() or [sys.executable])


def holders(result):
    return {holder["held_by"]: holder for holder in result.report["holders"]}


def test_every_file_that_a_job_may_load_compiles(bench, python):
    """Most of them load only beside a framework, which not every interpreter has."""
    package = ROOT / "src" / "whyoom"
    shared = ("__init__.py", "api/phases.py", "libraries/paths.py", "native/words.py", "experiments/card/jobs.py")
    of_the_record = [f"record/{name}.py" for name in ("edits", "journal", "settings", "terms")]
    files = [*(package / "observe" / "probe").rglob("*.py"), *(package / name for name in (*shared, *of_the_record))]
    script = bench.script("""
        import pathlib, sys

        print(len([compile(pathlib.Path(name).read_bytes(), name, "exec") for name in sys.argv[1:]]))
    """)
    result = bench.bare(python, "-Werror", script, *files)

    assert (result.stderr, result.stdout) == ("", f"{len(files)}\n")


def test_beside_pytorch_the_probe_finds_waste_and_all_of_it_can_be_imported(bench, python):
    if bench.bare(python, "-c", "import importlib.util as u; exit(not u.find_spec('torch'))").status:
        pytest.skip("this interpreter has no PyTorch")
    job = JOBS / "faulty" / "summed_loss.py"
    script = bench.script(f"""
        import importlib, pkgutil, runpy, _whyoom.observe.probe as probe

        def load_all(package):
            for module in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
                if not module.name.endswith((".xla.card", ".values")):  # these need a virtual card
                    loaded = importlib.import_module(module.name)
                    if module.ispkg:
                        load_all(loaded)

        runpy.run_path({str(job)!r}, run_name="__main__")
        load_all(probe)
    """)
    result = bench.run(python, script)

    assert result.status == 0, result.stderr
    assert (result.finding["cause"], result.finding["where"]["line"]) == ("graph-retained", marked_line(job))


def test_holders_are_named_through_every_kind_of_reference(bench, python):
    script = bench.script(
        """
        import functools, threading, numpy

        def array():
            return numpy.ones(3 << 20)  # made here

        class Slotted:
            __slots__ = ("field",)

        class Registry:
            shared = array()

        def closure(captured):
            return lambda: captured

        def generator(paused):
            yield

        def fail(doomed):
            raise ValueError

        def größe():
            local, slotted, function, lazy = array(), Slotted(), closure(array()), generator(array())
            slotted.field, bound = array(), functools.partial(print, array())
            nested = {"rows": [array(), array(), array()]}
            try:
                fail(array())
            except ValueError as error:
                saved = error
            numpy.ones(30 << 20).sum()

        größe()
        """,
        "prüfung.py",
    )
    found = holders(bench.run(python, script))

    assert found.keys() >= {
        "Registry.shared",
        "local, in größe()",
        "slotted.field, in größe()",
        "function → captured in its closure, in größe()",
        "lazy → paused in generator(), in größe()",
        "bound.args, a tuple of 1, in größe()",
        'nested["rows"], a list of 3, in größe()',
        "saved, in größe()",
    }
    where = found["local, in größe()"]["where"]
    assert (where["file"], where["line"]) == (str(script), marked_line(script, "# made here"))


@pytest.mark.parametrize("count", [6, 30])  # too few for the interpreter to start counting, and enough
def test_of_two_stores_the_one_that_runs_is_named(bench, python, count):
    script = bench.script(f"""
        import numpy

        def collect(whole):
            rows = []
            for _ in range({count}):
                image = numpy.ones(({30 * 1024 // count}, 1024))
                if whole:
                    rows.append(image)
                else:
                    rows.append(image[0])  # change this

        collect(False)
    """)

    assert bench.run(python, script).finding["where"]["line"] == marked_line(script)


def test_garbage_is_found_without_moving_a_collection(bench, python):
    script = bench.script("""
        import dis, gc, numpy  # as PyTorch would, it loads dis, which the probe must otherwise import

        class Node:
            def __init__(self):
                self.data, self.children = numpy.ones(1 << 16), [[], {}]
                self.children.append(self)

        steps, step = [], 0
        gc.callbacks.append(lambda phase, info: steps.append(step))
        gc.collect()
        for step in range(4000):
            Node()
        print(*steps)
    """)
    bare, observed = bench.bare(python, script), bench.run(python, script)

    assert len(bare.stdout.split()) > 6
    assert observed.stdout == bare.stdout
    assert "Node.children[…] → Node" in observed.finding["held_by"]


def test_a_look_leaves_no_garbage_of_its_own(bench, python):
    script = bench.script("""
        import gc, numpy

        gc.collect()
        gc.disable()
        rows = [numpy.ones((1024, 1024))[0] for _ in range(20)]
        print(gc.collect())
    """)
    result = bench.run(python, script)

    assert (result.stdout, result.causes) == ("0\n", ["view-pins-storage"])


def test_what_was_loaded_is_named_even_if_the_next_statement_is_fatal(bench, python):
    script = bench.script("""
        import numpy

        narrow = numpy.ones(100 << 20, "uint8")
        wide = narrow.astype("float64")
    """)
    result = bench.run("--limit", "400MiB", python, script)

    assert result.outcome["ran_out_of"] == "host"
    assert holders(result)["narrow"]["bytes"] == pytest.approx(100 << 20, rel=0.01)


@pytest.mark.parametrize("resizing", ["row.resize(100)", "pad(row)"])
def test_an_array_can_be_resized_while_stores_are_told_apart(bench, python, resizing):
    script = bench.script(f"""
        import numpy

        def pad(row):
            row.resize(100, refcheck=False)
            own = numpy.ones(10)
            own.resize(100)

        def collect(whole):
            rows = []
            for _ in range(6):
                image, row = numpy.ones((5120, 1024)), numpy.ones(10)
                if whole:
                    rows.append(image)
                else:
                    rows.append(image[0])
                {resizing}

        collect(False)
    """)
    result = bench.run(python, script)

    assert (result.status, result.causes) == (0, ["view-pins-storage"]), result.stderr


def test_an_array_can_be_resized_while_another_thread_is_looked_at(bench, python):
    script = bench.script("""
        import threading, numpy

        def pad():
            while not done:
                row = numpy.ones(1 << 16)
                row.resize(1 << 17)

        def padded(part):
            row = part[:10].copy()
            row.resize(100)
            return row

        done, kept, small = False, [], [numpy.ones(64) for _ in range(5000)]
        thread = threading.Thread(target=pad)
        thread.start()
        for size in range(1, 25):
            kept.append(numpy.ones(1 << 20))
            padded(numpy.ones(size << 20))
        print(thread.is_alive())
        done = True
    """)
    result = bench.run(python, script)

    assert (result.status, result.stdout) == (0, "True\n"), result.stderr
    assert "kept" in {holder["holder"] for holder in result.report["holders"]}


@pytest.mark.parametrize("handler", ["functools.partial(stop, None)", "once", "Handler()"])
def test_what_a_signal_handler_raises_reaches_the_job(bench, python, handler):
    script = bench.script(f"""
        import functools, signal, time, numpy

        def stop(*_):
            raise ValueError

        def once(number, frame):
            signal.signal(number, signal.SIG_IGN)
            raise KeyError

        class Handler:
            def __call__(self, *_):
                raise RuntimeError

        small, kept = [numpy.ones(64) for _ in range(15_000)], []  # so that each look is long
        for _ in range(12):
            signal.signal(signal.SIGALRM, {handler})
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                kept += [numpy.ones(1 << 20) for _ in range(4)]
                time.sleep(5)
                raise SystemExit("the signal was lost")
            except (ValueError, KeyError, RuntimeError):
                pass
    """)
    result = bench.run(python, script)

    assert result.status == 0, result.stderr


def test_memory_may_rise_while_the_interpreter_ends(bench, python):
    script = bench.script("""
        import atexit, numpy

        atexit.register(lambda: print(len([numpy.ones(1 << 22) for _ in range(10)])))
    """)
    result = bench.run(python, script)

    assert (result.status, result.stdout) == (0, "10\n"), result.stderr
    assert "SystemError" not in result.stderr


def test_a_subinterpreter_is_left_alone(bench, python):
    script = bench.script("""
        import numpy

        try:
            import _xxsubinterpreters as interpreters
        except ImportError:
            import _interpreters as interpreters
        other = interpreters.create()
        interpreters.run_string(other, "import json; data = bytearray(10**8)")
        interpreters.destroy(other)
        kept = [numpy.ones((1024, 1024))[0] for _ in range(30)]
        print("done")
    """)
    result = bench.run(python, script)

    assert (result.status, result.stdout) == (0, "done\n"), result.stderr


POOLS = {
    "futures": "with concurrent.futures.ThreadPoolExecutor(4) as pool: [pool.submit(load, n) for n in range(400)]",
    "a pool": "multiprocessing.pool.ThreadPool(4).map(load, range(400))",
    "a queue": "threading.Thread(target=lambda: [done.put(load(n)) for n in range(400)]).start(); time.sleep(60)",
}


@pytest.mark.parametrize("pool", POOLS)
def test_arrays_that_threads_keep_have_their_holder_though_the_main_one_only_waits(bench, python, pool):
    script = bench.script(f"""
        import concurrent.futures, multiprocessing.pool, queue, threading, time, numpy
        rows, done = [], queue.Queue()
        def load(number):
            rows.append(numpy.ones((1024, 1024))[0])  # change this
            time.sleep(0.02)
        {POOLS[pool]}
    """)
    result = bench.run("--limit", "1500MiB", python, script)

    assert result.outcome["ran_out_of"] == "host"
    assert (result.finding["cause"], result.finding["holder"]) == ("view-pins-storage", "rows")
    assert result.finding["where"]["line"] == marked_line(script)


def test_a_pool_of_processes_still_pickles_its_chunks(bench, python):
    job = "import multiprocessing, numpy; print(multiprocessing.get_context('fork').Pool(2).map(abs, [-1, -2, -3]))"

    assert bench.run(python, bench.script(job)).stdout == "[1, 2, 3]\n"


def test_lines_that_bound_or_read_a_holder_are_found_in_the_bytecode(bench, python):
    script = bench.script("""
        from whyoom.observe.probe.looks.uses import Uses

        def pops(kept, item):
            if len(kept) > 100:
                kept.pop(0)
        def slices(kept, item):
            kept.append(item)
            kept = kept[-100:]
        def deletes(kept, item):
            kept.append(item)
            del kept[:-100]
        def truncates(kept, item):
            kept.append(item)
            assert len(kept) > 5
            kept = kept[:100]
            kept.clear()
        def joins(kept, item):
            kept.append(item)
            kept = cat(kept)[-100:]
        def reports(kept, item):
            if len(kept) % 10 == 0 or len(kept) > 0:
                kept.clear()
        def counts(kept):
            return kept["epoch"] + 1
        def reads(kept):
            return kept["model"]

        saved = {"epoch": 1, "model": {}}
        for functions in ((pops, slices, deletes), (truncates, joins, reports)):
            print([bool(Uses().bounding([each.__code__], "kept", False, [])) for each in functions])
        print([bool(Uses().reading([each.__code__], "kept", False, saved)) for each in (counts, reads)])
    """)
    result = bench.bare(python, script, env={"PYTHONPATH": str(ROOT / "src")})

    assert result.stdout.splitlines() == ["[True, True, True]", "[False, False, False]", "[False, True]"], result.stderr
