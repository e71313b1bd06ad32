"""A second framework on the same card, in the same process, is named and kept out of the first one's owners."""

from pathlib import Path

import pytest
from bench import GIB, MIB, cuda_python, marked_line
from runtimes import JOBS, runtime

from whyoom.base.cards import CARDS

TRAINING = """
model = torch.nn.Linear(4096, 4096).cuda()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(3):
    model(torch.ones(64, 4096, device="cuda")).sum().backward()
    optimizer.step()
"""
TAKING = """
import ctypes
pool = ctypes.CDLL("{folder}/pool.so")
for _ in range(64):
    pool.pool_take()
"""


def taking(bench, folder):
    """512 MiB, by a library in that folder."""
    (bench.folder / folder).mkdir()
    assert bench.bare("cc", "-shared", "-fPIC", JOBS / "pool.c", "-o", f"{folder}/pool.so").status == 0
    return TAKING.format(folder=bench.folder / folder)


@pytest.mark.parametrize("is_first", [True, False])
def test_a_known_librarys_memory_is_no_context_beside_pytorch(bench, is_first):
    parts = [taking(bench, "cupy_backends"), TRAINING]
    result = bench.predict("t4", bench.script("import torch\n" + "".join(parts if is_first else parts[::-1])))

    assert (result.gpu["ledger"]["other_frameworks"], result.gpu["ledger"]["context"]) == (
        512 * MIB,
        CARDS["t4"].context,
    )
    assert result.gpu["peak_allocated_bytes"] < 512 * MIB
    assert any("CuPy" in note for note in result.report["notes"])
    result.assert_accounted_for()


def test_an_unknown_librarys_memory_stays_context(bench):
    script = bench.script("import time, torch\n" + taking(bench, "kernels") + TRAINING + "time.sleep(1)")
    result = bench.run("--gpu", "t4", cuda_python(), script)

    assert result.gpu["ledger"]["context"] == CARDS["t4"].context + 512 * MIB
    assert "other_frameworks" not in result.gpu["ledger"]


@pytest.fixture
def mixed(bench):
    """CuPy finds CUDA's libraries in PyTorch's packages."""
    python = Path(runtime("mixed"))
    bench.environment["LD_LIBRARY_PATH"] = ":".join(
        map(str, python.parents[1].glob("lib/*/site-packages/nvidia/*/lib"))
    )
    return lambda text, *options: bench.run("--gpu", "t4", *options, python, bench.script(text))


@pytest.mark.mixed
def test_cupy_beside_pytorch(mixed):
    result = mixed("import cupy, torch\ntable = cupy.empty(1 << 30, 'uint8')" + TRAINING)

    assert result.gpu["ledger"]["other_frameworks"] == GIB


@pytest.mark.mixed
def test_cupys_arrays_have_holders(mixed, bench):
    result = mixed(
        "import cupy\nkept = []\nfor _ in range(60):\n    kept.append(cupy.empty(1 << 24, 'uint8'))  # change this"
    )

    holder = result.report["holders"][0]
    assert (holder["holder"], holder["bytes"]) == ("kept", 60 * 16 * MIB)
    assert holder["where"]["line"] == marked_line(bench.folder / "job.py")


@pytest.mark.mixed
def test_jaxs_reservation_is_why_pytorch_runs_out(mixed):
    start = "import jax, numpy, torch\nlabels = jax.device_put(numpy.ones(1000))"
    result = mixed(start + TRAINING, "--gpu-memory", "1GiB")

    assert (result.outcome["ran_out_of"], result.causes[0]) == ("gpu", "preallocation")
    assert result.outcome["failure"]["ledger"]["other_frameworks"] == pytest.approx(0.75 * GIB, rel=0.01)


@pytest.mark.mixed
def test_cupy_beside_jax(mixed):
    result = mixed(
        "import cupy, jax, numpy\nx = jax.device_put(numpy.ones(1000))\ntable = cupy.empty(1 << 30, 'uint8')"
    )

    assert result.gpu["ledger"]["other_frameworks"] == GIB
