"""Of many ranks on virtual cards, only the first and the last run, unless that leaves a doubt."""

import os

import pytest
from bench import GIB, JOBS, MIB

JOB, WEIGHTS = JOBS / "cuda" / "many_ranks.py", 512 * MIB


@pytest.fixture(autouse=True)
def on_few_cores():
    """Where each rank has a core, all of them run."""
    own = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(own)[:2])
    yield
    os.sched_setaffinity(0, own)


def predict(bench, count, *words, options=(), job=JOB):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", count]
    return bench.predict(f"a100-40gb:{count}", *torchrun, job, *words, options=options)


@pytest.mark.parametrize(
    ("count", "words"), [(32, ["groups", "bound"]), pytest.param(64, ["groups"], marks=pytest.mark.slow)]
)
def test_two_ranks_speak_for_all(bench, count, words):
    result = predict(bench, count, *words)

    assert result.report["prediction"]["verdict"] == "fits"
    assert result.printed == {"count": count, "lengths": [128] * count, "cards": 8}
    assert [gpu["ranks"] for gpu in result.gpus.values()] == [[0], list(range(1, count))]
    assert [gpu["ledger"]["optimizer"] for gpu in result.gpus.values()] == pytest.approx(
        [2 * WEIGHTS / 4] * 2, rel=0.01
    )
    assert any("--all-ranks" in note for note in result.report["notes"])


@pytest.mark.slow
@pytest.mark.parametrize("words", [[], ["groups"], ["groups", "bound"]], ids=str)
def test_their_peak_is_that_of_every_rank(bench, words):
    two, every = predict(bench, 8, *words), predict(bench, 8, *words, options=["--all-ranks"])

    assert (len(two.gpus), len(every.gpus), two.printed) == (2, 8, every.printed)
    assert len({gpu["peak_bytes"] for result in (two, every) for gpu in result.gpus.values()}) == 1


@pytest.mark.slow
@pytest.mark.parametrize("word", ["pipeline", "host-group", "first-is-larger", "ragged"])
def test_all_run_once_the_two_cannot_stand_for_them(bench, word):
    result = predict(bench, 6, word)

    assert (result.report["prediction"]["verdict"], len(result.gpus)) == ("fits", 6)
    assert "running all 6" in result.stderr
    assert len(list((bench.folder / ".whyoom").glob("*/*"))) == 1


@pytest.mark.slow
def test_a_rank_that_the_code_singles_out_is_run(bench):
    script = bench.script(JOB.read_text().replace('"first-is-larger" in sys.argv and rank == 0', "rank == 3"))
    peaks = [gpu["peak_allocated_bytes"] for gpu in predict(bench, 6, job=script).gpus.values()]

    assert peaks[3] - peaks[0] == pytest.approx(GIB, rel=0.01)


@pytest.mark.slow
def test_a_job_that_runs_out_has_its_need_from_two_ranks(bench):
    prediction = predict(bench, 32, "groups", options=["--gpu-memory", "3GiB"]).report["prediction"]

    assert (prediction["verdict"], prediction["complete"]) == ("does_not_fit", True)
