"""The peak and the ledger, against figures that whyoom had no part in."""

import ctypes.util
import os
import re
import shutil
from pathlib import Path

import pytest
from bench import MIB, WHYOOM, require

SPIKE = """
    import re, resource, torch

    model = torch.nn.Linear(8, 8)
    for step in range(40):
        model(torch.ones(8)).sum().backward()
        if step == 25:
            torch.ones(75_000_000)  # alive for a moment
    sizes = dict(re.findall(r"(\\w+): +(\\d+) kB", open("/proc/self/smaps_rollup").read()))
    shared_with_others = int(sizes["Rss"]) - int(sizes["Pss"])
    print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - shared_with_others) * 1024)
    import os; os._exit(0)
"""

C_PROGRAM = """
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <unistd.h>
    #define MIB (1L << 20)
    int main(void) {
        char *volatile untouched = malloc(900 * MIB);
        char *volatile grown = realloc(memset(malloc(10 * MIB), 1, 10 * MIB), 100 * MIB);
        char *mapped = mmap(0, 120 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(mapped + 50 * MIB, 20 * MIB);
        memset(mapped, 1, 50 * MIB), memset(mapped + 70 * MIB, 1, 50 * MIB), memset(grown, 1, 100 * MIB);
        usleep(200000);
        char *volatile brief = memset(aligned_alloc(64, 100 * MIB), 1, 100 * MIB);
        free(brief);
        usleep(200000);
        return !untouched;
    }
"""


def test_a_peak_inside_a_step_matches_the_kernels_high_water_mark(bench):
    result = bench.run(bench.script(SPIKE), env={"PYTHONUNBUFFERED": "1"})

    assert result.host["peak_bytes"] == pytest.approx(int(result.stdout), rel=0.03)
    largest = result.report["holders"][0]
    assert largest["bytes"] == pytest.approx(300_000_000, rel=0.01)
    assert largest["where"]["source"].startswith("torch.ones(75_000_000)")
    result.assert_accounted_for()


def tree_in_bytes(pid):
    """Private and file pages by PSS. Shared memory is added by the caller."""
    sizes = dict(re.findall(r"(\w+): +(\d+) kB", Path(f"/proc/{pid}/smaps_rollup").read_text()))
    children = [child for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()]
    return (int(sizes["Pss"]) - int(sizes["Pss_Shmem"])) * 1024 + sum(map(tree_in_bytes, children))


def test_a_tree_with_forks_and_unmapped_shared_memory_matches_a_direct_count(bench):
    script = bench.script("""
        import os, sys, time, torch

        class Images:
            names = [str(index) * 40 for index in range(300_000)]
            def __len__(self):
                return 64
            def __getitem__(self, index):
                return torch.full((4 << 20,), float(sum(map(len, self.names))))

        batches = iter(torch.utils.data.DataLoader(Images(), 1, num_workers=2, prefetch_factor=8))
        first = next(batches)
        time.sleep(4)
        print(os.getpid(), flush=True)
        sys.stdin.read()
        del batches
        os._exit(0)
    """)
    shm_before = shutil.disk_usage("/dev/shm").used
    process = bench.start(*WHYOOM, "run", "--json", "report.json", script, env={"MALLOC_MMAP_THRESHOLD_": "65536"})
    counted = tree_in_bytes(int(process.stdout.readline())) + shutil.disk_usage("/dev/shm").used - shm_before
    result = bench.finish(process)

    assert counted > 17 * 16 * MIB + 200 * MIB
    assert result.host["peak_bytes"] == pytest.approx(counted, rel=0.03)
    result.assert_accounted_for()


def compiled(bench, *flags):
    assert bench.bare("cc", "-O0", *flags, bench.script(C_PROGRAM, "job.c"), "-o", "job").status == 0
    return "./job"


def test_any_language_gets_a_ledger_of_the_pages_it_touched(bench, said):
    result = bench.run(compiled(bench))

    assert result.host["peak_bytes"] == pytest.approx(300 * MIB, rel=0.02)
    assert result.host["ledger"]["native"] == pytest.approx(300 * MIB, rel=0.01)
    said(result.outcome["summary"])


def test_a_static_program_is_measured_from_outside_and_the_report_says_so(bench, said):
    result = bench.run(compiled(bench, "-static"))

    assert result.host["peak_bytes"] == pytest.approx(300 * MIB, rel=0.02)
    said(result.report["notes"][0])
    assert result.host["ledger"]["unexplained"] > 200 * MIB


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal"])
def test_the_tap_lives_with_a_preloaded_allocator(bench, allocator):
    library = ctypes.util.find_library(allocator)
    require(library, f"lib{allocator}")
    script = bench.script("""
        import ctypes, torch

        model, outputs = torch.nn.Linear(8, 1024), []
        with torch.no_grad():
            for _ in range(30):
                outputs.append(model(torch.ones(2048, 8)))
        libc = ctypes.CDLL("libc.so.6")
        libc.mallinfo.restype = type("Info", (ctypes.Structure,), {"_fields_": [("fields", ctypes.c_int * 10)]})
        print(sum(libc.mallinfo().fields))
    """)
    result = bench.run(script, env={"LD_PRELOAD": library})

    assert int(result.stdout) < MIB, "glibc's own malloc was used"
    assert (result.causes, result.finding["holder"]) == (["outputs-piled-up"], "outputs")
    assert result.finding["bytes"] == pytest.approx(240 * MIB, rel=0.05)
    result.assert_accounted_for()


def test_without_the_tap_the_probe_still_finds_the_holder(bench, said):
    script = bench.script("""
        import time, torch

        model, outputs = torch.nn.Linear(8, 1024), []
        with torch.no_grad():
            for _ in range(30):
                outputs.append(model(torch.ones(2048, 8)))
        time.sleep(1)
    """)
    result = bench.run("env", "-u", "LD_PRELOAD", "python", script)

    assert result.report["holders"][0]["holder"] == "outputs"
    said(result.report["notes"][:1])


@pytest.mark.parametrize("mapped", [False, True])
def test_a_models_state_is_split_among_its_owners(bench, mapped):
    result = bench.run(
        bench.script(f"""
            import torch

            model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048, bias=False) for _ in range(6)])
            if {mapped}:  # as from_pretrained leaves them
                torch.save(model.state_dict(), "weights.pt")
                model.load_state_dict(torch.load("weights.pt", mmap=True), assign=True)
            optimizer = torch.optim.Adam(model.parameters())
            for _ in range(4):
                model(torch.ones(2, 2048)).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
        """)
    )

    ledger = {owner: round(size / MIB) for owner, size in result.host["ledger"].items()}
    assert (ledger["parameters"], ledger["gradients"], ledger["optimizer"]) == (96, 96, 192)
    assert result.host["phase"] == "train"
    assert {holder["owner"]: holder["holder"] for holder in result.report["holders"]}["parameters"] == "model"


def test_mapped_data_is_not_code_and_does_not_count_towards_the_limit(bench):
    with open(bench.folder / "data.bin", "wb") as file:
        file.write(os.urandom(MIB) * 400)
    script = bench.script("import time, numpy; data = numpy.memmap('data.bin', mode='r'); data.sum(); time.sleep(1)")
    result = bench.run("--limit", "300MiB", script)

    assert result.status == 0
    assert result.host["ledger"]["held"] == pytest.approx(400 * MIB, rel=0.05)


def test_an_orphan_stays_in_the_tree(bench):
    hog = bench.script("import time; kept = b'x' * (200 << 20); open('full', 'w'); time.sleep(1)")
    result = bench.run("sh", "-c", f"(python {hog} &); until [ -e full ]; do sleep 0.1; done; sleep 0.5")

    assert result.host["peak_bytes"] == pytest.approx(210 * MIB, rel=0.05)
