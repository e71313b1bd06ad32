"""`record`, `phase`, `why` and `load`, in processes that whyoom did not start."""

import json
import sys
import typing
from pathlib import Path

import msgspec
import pytest
from bench import GIB, MIB, STEADY, cuda_python, wait_until
from words import OWN_FAULT, complaints

import whyoom
from whyoom.report.model import to_json

START = "import json, os, sys, weakref\nimport numpy as np\nimport whyoom\n"


def run(bench, text, python=sys.executable, under_whyoom=False, **options):
    script = bench.script(text)
    script.write_text(START + script.read_text())
    result = (bench.run if under_whyoom else bench.bare)(python, script, env=STEADY, **options)
    assert not OWN_FAULT.search(result.stderr)
    return result


def test_importing_it_and_naming_a_phase_load_nothing_else(bench):
    script = """
        import __future__, sys
        before = set(sys.modules)
        import whyoom
        with whyoom.phase("idle"):
            print(*sorted(set(sys.modules) - before))
        import whyoom.record.reader
        print(callable(whyoom.record))
    """
    result = bench.bare(sys.executable, bench.script(script))

    assert result.stdout.split() == ["whyoom", "whyoom.api", "whyoom.api.phases", "whyoom.record", "True"]


def test_the_public_names_are_four_with_one_exception_and_every_type_of_the_report():
    types, waiting = set(), [whyoom.Report]
    for kind in waiting:
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            types.add(kind)
            waiting += typing.get_type_hints(kind).values()
        waiting += typing.get_args(kind)

    assert set(whyoom.__all__) == {"record", "phase", "why", "load", "WhyoomError", *(kind.__name__ for kind in types)}
    assert all(getattr(whyoom, kind.__name__) is kind for kind in types)


def test_load_gives_what_explain_writes(bench):
    log = bench.script("RuntimeError: CUDA out of memory. Tried to allocate 20.00 MiB\n", "job.log")

    assert json.loads(to_json(whyoom.load(str(log)))) == bench.explain(log).report
    with pytest.raises(whyoom.WhyoomError, match="missing"):
        whyoom.load(bench.folder / "missing")


PHASES = """
    @whyoom.phase("spike")
    def spike():
        np.ones(200 << 17)
    def work():
        with whyoom.phase("epoch"):
            with whyoom.phase("calm"):
                np.ones(20 << 17)
            spike()
            with whyoom.phase("refused"):
                np.empty(1 << 56)
"""


def test_phases_reach_the_report_of_whyoom_run_and_so_does_a_block_inside_it(bench):
    script = """
    try:
        with whyoom.record(show=False) as run:
            work()
    finally:
        kept = np.ones(9)
        print(json.dumps([run.report.outcome.failure.named_phase, whyoom.why(kept)]))
    """
    result = run(bench, PHASES + script, under_whyoom=True)

    assert (result.host["named_phase"], result.outcome["failure"]["named_phase"]) == ("epoch/spike", "epoch/refused")
    assert 'in "epoch/spike"' in result.stderr
    assert result.printed[0] == "epoch/refused" and "`del kept`" in result.printed[1]
    assert len(list((bench.folder / ".whyoom").glob("*/*/"))) == 1


def test_each_block_has_its_own_peak_and_the_error_passes_unchanged(bench, said):
    script = """
    import ctypes
    def slots():
        # Every pointer in the C library's data, which includes those through which it calls malloc.
        maps = [line.split() for line in open("/proc/self/maps")]
        ranges = lambda name: [[int(end, 16) for end in each[0].split("-")] for each in maps if name in each[-1]]
        tap, found = ranges("libwhyoom_tap"), 0
        for start, end in ranges("/libc.so")[-2:]:
            words = memoryview(ctypes.string_at(start, end - start)).cast("Q")
            found += sum(tap[0][0] <= word < tap[-1][1] for word in words)
        return found
    old = np.ones(64 << 17)
    files = len(os.listdir("/proc/self/fd"))
    try:
        with whyoom.record("first") as first:
            work()
    except MemoryError as error:
        import traceback
        frames = [frame.name for frame in traceback.extract_tb(error.__traceback__)], error.__context__
    with whyoom.record("second", show=False) as second:
        with whyoom.record(show=False) as inner:
            new = np.ones(32 << 17)
        del old
        during = slots()
    print(json.dumps([frames, during > 0, slots(), len(os.listdir("/proc/self/fd")) - files, inner.report.notes[0]]))
    """
    result = run(bench, PHASES + script)
    first, second = (whyoom.load(bench.folder / name) for name in ("first", "second"))

    assert result.printed[:4] == [[["<module>", "work"], None], True, 0, 0]
    said(result.printed[4])
    shown = " ".join(result.stderr.split())
    assert shown.count(first.outcome.summary) == 1 and second.outcome.summary not in shown
    assert first.outcome.failure.where.source == "np.empty(1 << 56)"
    assert (first.pools[0].named_phase, second.pools[0].named_phase) == ("epoch/spike", None)
    assert {each.holder: round(each.bytes / MIB) for each in second.holders if each.holder} == {"old": 64, "new": 32}
    assert second.outcome.status == "finished"
    assert first.pools[0].peak_bytes - second.pools[0].peak_bytes == pytest.approx(168 * MIB, abs=30 * MIB)


def test_a_block_runs_even_if_it_cannot_be_recorded(bench, said):
    script = """
    with whyoom.record("job.py/out") as run:
        print("ran")
    run.report
    """
    result = run(bench, script)

    assert result.stdout == "ran\n"
    said(complaints(result), result.stderr.splitlines()[-1])


def test_a_fault_in_the_probe_or_the_report_never_reaches_the_block(bench, said):
    script = """
    import whyoom.observe.probe.looks.schedule, whyoom.report.terminal.run
    whyoom.observe.probe.looks.schedule.Looks._look = whyoom.report.terminal.run.show = None
    try:
        with whyoom.record():
            kept = np.ones(64 << 17)
            raise KeyError("mine")
    except KeyError as error:
        print(error)
    """
    result = bench.bare(sys.executable, bench.script(START + "if True:" + script))

    assert (result.status, result.stdout) == (0, "'mine'\n")
    said(complaints(result))
    assert any(map(OWN_FAULT.search, whyoom.load(bench.folder / ".whyoom").notes))


def test_a_process_that_is_killed_in_a_block_leaves_its_recording(bench, said):
    script = """
    with whyoom.record("out"), whyoom.phase("hoard"):
        kept = []
        for _ in range(20):
            kept.append(np.ones(8 << 17))
        os.kill(os.getpid(), 9)
    """
    run(bench, script)
    wait_until(lambda: whyoom.load(bench.folder / "out").outcome.seconds is not None)
    report = whyoom.load(bench.folder / "out")

    said(report.outcome.summary)
    assert (report.holders[0].holder, report.pools[0].named_phase) == ("kept", "hoard")


def test_why_names_every_holder_runs_nothing_and_keeps_nothing(bench, said):
    script = """
    class Wary:
        def __getattribute__(self, name):
            os._exit(3)
        __len__ = __eq__ = __repr__ = __getattribute__
    def ask():
        local = np.ones(1000)
        box.history, os.kept_by_a_library = {"loss": [local]}, [local]
        views.append(local[:5])
        return whyoom.why(local), weakref.ref(local)
    box, views = Wary(), []
    answer, weak = ask()
    del box.history, views, os.kept_by_a_library
    print(json.dumps([answer, weak() is None, whyoom.why(np.ones(3))]))
    whyoom.why(box)
    """
    result = run(bench, script)
    answer, is_freed, nameless = result.printed

    said(sorted(answer.splitlines()), nameless, result.stderr.splitlines()[-1])
    assert is_freed
    assert not (bench.folder / ".whyoom").exists()


def test_a_gpu_that_was_already_in_use_is_accounted_for_when_a_block_fills_it(bench, machine_with_cards, said):
    machine_with_cards(2 * GIB)
    # That interpreter has PyTorch alone, and borrows whyoom and its dependencies.
    script = f"""
    import sys, torch
    sys.path += {[str(Path(module.__file__).parent.parent) for module in (whyoom, msgspec)]}
    import whyoom
    model = torch.nn.Sequential(torch.nn.Linear(4096, 4096), torch.nn.Tanh(), torch.nn.Linear(4096, 1)).cuda().eval()
    batch = torch.ones(4096, 4096, device="cuda")
    for out in ("first", "second"):
        losses = []
        try:
            with whyoom.record(out), whyoom.phase("validate"):
                while True:
                    losses.append(model(batch).mean())
        except torch.OutOfMemoryError:
            print(whyoom.why(batch))
    with whyoom.record("shorter"):
        losses = []
        for _ in range(24):
            losses.append(model(batch).mean())
    """
    result = bench.bare(cuda_python(), bench.script(script))

    assert result.stdout.count("64.0 MiB") == 2, result.stderr
    said(result.stdout)
    for report in (whyoom.load(bench.folder / out) for out in ("first", "second")):
        failure, finding = report.outcome.failure, report.findings[0]
        assert (failure.pool, failure.requested_shape, failure.named_phase) == ("cuda:0", [4096, 4096], "validate")
        assert failure.refusals == 1 and failure.free_bytes < 64 * MIB
        assert failure.ledger["parameters"] == pytest.approx(64 * MIB, rel=0.01)
        assert abs(failure.ledger["unexplained"]) < 20 * MIB
        assert (finding.cause, finding.holder) == ("eval-with-grad", "losses")
    # It began at its highest, with the losses of the run before.
    (finding,) = whyoom.load(bench.folder / "shorter").findings
    assert finding.cause == "eval-with-grad" and finding.bytes == pytest.approx(23 * 64 * MIB, rel=0.1)
