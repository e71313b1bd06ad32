"""In R a small batch piles up garbage and a large one is large, so the best is in the middle."""

import json

from bench import WHYOOM
from runtimes import EXAMPLES, runtime

# The example, beside a batch of 64 KiB a sample.
WITH_A_BATCH = "batch_of_samples <- matrix(1, batch, 2^13)\nweight <- 0\n"


def test_the_u_shape_is_reported_and_its_left_side_explained(bench, said):
    example = (EXAMPLES / "finalizers.R").read_text()
    script = bench.script(example.replace("weight <- 0\n", WITH_A_BATCH), "finalizers.R")
    bench.script((EXAMPLES / "finalizers.c").read_text(), "finalizers.c")
    options = ["--vary", "batch=64,640,6400", "--json", "sweep.json"]
    bench.bare(*WHYOOM, "sweep", *options, "--", runtime("r"), script, "{batch}")
    sweep = json.loads((bench.folder / "sweep.json").read_text())
    (curve,) = sweep["curves"]
    left, right = curve["explanation"]

    assert (curve["shape"], sweep["monotonic"]) == ("u", {"batch": False})
    assert [cell["lowest"] for cell in sweep["cells"]] == [False, True, False]
    assert [finding["cause"] for finding in sweep["findings"]] == ["uncollected-garbage"]
    assert left.startswith("batch=64 ") and "garbage +" in left and "`uncollected-garbage`" in left
    assert right.startswith("batch=6400 ") and "uncollected-garbage" not in right
    said(sweep["summary"])
