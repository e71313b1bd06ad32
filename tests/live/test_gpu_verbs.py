"""`run --gpu`, `fix` and `sweep` share one trial runner, and so give one verdict for one job."""

import json

import pytest
from bench import JOBS, MIB, WHYOOM, cuda_python

from whyoom.base.cards import CARDS


# The first runs out in its first run, and is found to fit only by a run without cuDNN's workspaces.
@pytest.mark.parametrize(
    ("held", "verdict"), [(600, "fits_with_caveat"), pytest.param(2000, "does_not_fit", marks=pytest.mark.slow)]
)
def test_three_verbs_give_one_verdict(bench, held, verdict):
    card = ["--gpu", "l4", "--gpu-memory", CARDS["l4"].context + 1200 * MIB]
    job = [cuda_python(), JOBS / "cuda" / "tight.py", 20, held]
    result = bench.run(*card, *job)
    ran = result.report
    bench.bare(*WHYOOM, "fix", "--json", "fix.json", *card, *job)
    bench.bare(*WHYOOM, "sweep", "--json", "sweep.json", "--vary", "n=1", "--env", "N={n}", *card, "--", *job)
    fixed, swept = (json.loads((bench.folder / f"{verb}.json").read_text()) for verb in ("fix", "sweep"))

    assert (ran["prediction"]["verdict"], ran["prediction"]["complete"]) == (verdict, True)
    assert fixed["before"]["prediction"] == swept["cells"][0]["report"]["prediction"] == ran["prediction"]
    assert ("whyoom fit --gpu l4 --gpu-memory 1451MiB " in result.stderr.splitlines()[-1]) == (
        verdict == "does_not_fit"
    )
