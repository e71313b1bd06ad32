"""Remedies in PyTorch and plain Python. tests/frameworks has those of the other frameworks."""

import pytest
from bench import JOBS, MIB, STEADY, Bench, shed
from words import complaints


def test_paced_collections_free_cycles_on_the_host(bench):
    script = JOBS / "faulty" / "closure_cycle.py"
    faulty, remedied = bench.run(script, env=STEADY), bench.run("--remedy", "paced-gc", script, env=STEADY)

    assert shed(faulty, remedied) > 0.75 * faulty.finding["bytes"]
    assert remedied.report["remedies"][0]["count"] > 3


@pytest.mark.slow
def test_paced_collections_feel_the_card(bench):
    job, small = (JOBS / "cuda" / "collected_in_a_cycle.py", "--cuda"), ["--gpu-memory", "300MiB"]

    assert bench.predict("t4", *job, options=small).causes == ["uncollected-garbage"]
    assert bench.predict("t4", *job, options=[*small, "--remedy", "paced-gc"]).report["prediction"]["fits"]


@pytest.mark.parametrize(
    "kind",
    ["mapped", pytest.param("iterable", marks=pytest.mark.slow), pytest.param("persistent", marks=pytest.mark.slow)],
)
def test_a_loader_within_its_budget_gives_the_same_batches_in_the_same_order(bench, kind):
    script = bench.script("""
        import sys, time, torch
        from torch.utils.data import DataLoader, IterableDataset, get_worker_info

        def sample(number):
            return torch.full((4 << 20,), number + torch.rand(()).item())

        class Mapped:
            def __len__(self): return 30
            def __getitem__(self, number): return sample(number)

        class Uneven(IterableDataset):
            def __iter__(self):
                worker = get_worker_info().id
                return (sample(100 * worker + number) for number in range(1 + 3 * worker))

        torch.manual_seed(0)
        kind = sys.argv[1]
        options = {"shuffle": kind != "iterable" or None, "persistent_workers": kind == "persistent"}
        loader = DataLoader(Uneven() if kind == "iterable" else Mapped(), num_workers=4, prefetch_factor=6, **options)
        for epoch in range(2):
            for number, batch in enumerate(loader):
                time.sleep(0 if number or epoch else 4)  # on busy cores, four workers need that long to fill up
                print(batch[0, 0].item())
    """)
    plain, remedied = bench.run(script, kind), bench.run("--remedy", "loader-budget", script, kind)

    assert remedied.stdout == plain.stdout != ""
    assert plain.report["pools"][1]["peak_bytes"] > 250 * MIB > 150 * MIB > remedied.report["pools"][1]["peak_bytes"]
    assert "overriding 4 workers × prefetch_factor 6" in remedied.report["remedies"][0]["summary"]


def test_a_remedy_that_had_nothing_to_do_says_so(bench, said):
    result = bench.run("--remedy", "bound-queue,paced-gc", "python", "-c", "pass")

    assert [(each["name"], each["count"]) for each in result.report["remedies"]] == [
        ("bound-queue", 0),
        ("paced-gc", 0),
    ]
    said([each["summary"] for each in result.report["remedies"]])


def test_an_unknown_remedy_lists_the_known_ones(bench, said):
    result = bench.run("--remedy", "magic", "true")

    assert result.status == 125
    said(result.stderr)


@pytest.mark.parametrize(
    ("own", "merged", "overridden"),
    [
        ({}, "expandable_segments:True|", False),
        ({"PYTORCH_ALLOC_CONF": "a:[1:2,3:4]"}, "|a:[1:2,3:4],expandable_segments:True", False),
        ({"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:False,a:1"}, "expandable_segments:True,a:1|", True),
    ],
)
def test_expandable_segments_join_the_users_own_settings(bench, own, merged, overridden):
    show = 'echo "$PYTORCH_CUDA_ALLOC_CONF|$PYTORCH_ALLOC_CONF"'
    result = bench.run("--remedy", "expandable-segments", "sh", "-c", show, env=own)

    assert result.stdout == merged + "\n"
    assert any("expandable_segments:False" in note for note in result.report["notes"]) == overridden


def test_malloc_tuning_returns_what_small_neighbours_would_pin(bench):
    script = bench.script("""
        import numpy as np

        np.ones(2 << 20)  # freeing this raises glibc's threshold
        pairs = [(np.ones(1 << 20), np.ones(20_000)) for _ in range(24)]
        small = [pair[1] for pair in pairs]
        del pairs
        large = np.ones(24 << 20)
    """)
    plain, remedied = bench.run(script), bench.run("--remedy", "malloc-tuning", script)

    assert shed(plain, remedied) > 100 * MIB


def test_a_project_keeps_its_remedies_in_pyproject(bench):
    (bench.folder / "pyproject.toml").write_bytes(b'\xef\xbb\xbf[tool.whyoom]\r\nremedies = ["malloc-tuning"]')
    (bench.folder / "below").mkdir()
    below = Bench(bench.folder / "below")
    result = below.run("--remedy", "paced-gc", "true")

    assert [each["name"] for each in result.report["remedies"]] == ["malloc-tuning", "paced-gc"]
    assert "applying malloc-tuning, from [tool.whyoom] in " in result.stderr
    assert below.run("--remedy", "none", "true").report["remedies"] == []


@pytest.mark.parametrize(
    "content",
    [
        b'[tool.whyoom]\nremedies = "paced-gc"',
        b'[tool.whyoom]\nremedies = ["magic"]',
        b"[tool.whyoom]\nremedy = []",
        b"[tool]\nwhyoom = 1",
        b"[tool.whyoom]\nremedies = [paced-gc]",
        "[tool.whyoom]".encode("utf-16"),
        b"[tool.other\n",
    ],
    ids=["text", "name", "key", "table", "syntax", "utf-16", "not ours"],
)
def test_a_bad_pyproject_is_named_unless_it_is_not_for_whyoom(bench, content, said):
    (bench.folder / "pyproject.toml").write_bytes(content)
    result = bench.run("true")

    assert result.status == (0 if b"other" in content else 125)
    said(complaints(result))
