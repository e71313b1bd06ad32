"""Current JAX on a virtual card: XLA compiles for it, and nothing large is computed or held."""

import json
import os

import pytest
from bench import GIB, MIB, STEADY, WHYOOM, marked_line
from cases import GROWING
from runtimes import JOBS, runtime

LAYERS, STATE = JOBS / "jax_layers.py", JOBS / "flax_state.py"
ON_THE_CPU = {"JAX_PLATFORMS": "cpu"}
DESCRIBING = "import jax; from _whyoom.observe.probe.xla.card.compiler import description; print(description())"
LINES_OF_A_LAYER = {marked_line(LAYERS, "# saved here") + offset for offset in (0, 1)}


def python():
    return os.environ.get("WHYOOM_TEST_JAX_PYTHON") or runtime("jax_current")


@pytest.mark.parametrize(
    ("card", "count", "options"),
    [
        ("rtx-4090", 1, []),
        ("h100-80gb", 2, ["--shard", "--donate"]),
        pytest.param("t4", 1, ["--recompute", "--donate"], marks=pytest.mark.slow),
        pytest.param("a100-40gb", 4, ["--shard"], marks=pytest.mark.slow),
        pytest.param("b200", 1, ["--donate"], marks=pytest.mark.slow),
    ],
)
def test_each_steps_bytes_are_xlas_own(bench, card, count, options):
    description = bench.run("--gpu", card, python(), "-c", DESCRIBING).stdout
    own = bench.bare(python(), JOBS / "xla_analysis.py", description, count, *options, env=ON_THE_CPU).printed
    result = bench.run("--gpu", f"{card}:{count}", python(), LAYERS, *options)

    (program,) = result.report["programs"]
    assert [program[f"{name}_bytes"] for name in ("arguments", "outputs", "donated", "temporaries")] == [*own.values()]
    whole = own["argument"] + own["output"] - own["alias"] + own["temp"]
    # Each block is rounded up to 256 bytes, and the last step's loss is alive too.
    assert [gpu["peak_allocated_bytes"] for gpu in result.gpus.values()] == [pytest.approx(whole, abs=1024)] * count
    assert (result.report["prediction"]["verdict"], result.outcome["steps"]) == ("fits", 4)
    state = {each["holder"]: each["bytes"] for each in result.report["holders"] if each["owner"] == "parameters"}
    assert sum(gpu["ledger"]["parameters"] for gpu in result.gpus.values()) == 2 * 256 * MIB
    assert all(size == 256 * MIB // count for size in state.values())
    listed = sum(each["bytes"] for each in program["largest"])
    assert own["temp"] * 0.8 <= listed <= own["temp"] + own["output"]  # some lie in the outputs' memory
    assert {each["where"]["line"] for each in program["largest"] if each["saved"]} <= LINES_OF_A_LAYER
    saved = [each["where"]["line"] for each in program["largest"] if each["saved"] and each["count"] > 1]
    assert "--recompute" in options or marked_line(LAYERS, "# saved here") in saved


@pytest.mark.parametrize(
    "options",
    [
        ["--batch", 128],
        # Its temporaries outweigh JAX's libraries, whose share of the peak moves with whatever else runs.
        pytest.param(["--width", 128, "--batch", 65536, "--donate", "--recompute"], marks=pytest.mark.slow),
    ],
)
def test_the_same_booking_for_the_cpu_is_what_the_job_takes_there(bench, options):
    command = [python(), LAYERS, *options]
    booked = bench.run("--gpu", "t4", *command, env={"WHYOOM_XLA_TARGET": "cpu"}).gpu["peak_allocated_bytes"]
    on_one_core = ["taskset", "--cpu-list", min(os.sched_getaffinity(0))]  # each of XLA's threads has scratch space
    real = bench.run(*on_one_core, *command, env=ON_THE_CPU | STEADY).host["ledger"]

    measured = sum(real.get(owner, 0) for owner in ("parameters", "optimizer", "inputs", "held", "temporaries"))
    print(f"booked {booked:,}, measured {measured:,}")
    assert booked == pytest.approx(measured, rel=0.05)


def test_counters_and_keys_are_true_and_large_arrays_take_no_memory(bench):
    splitting = "import jax; key = jax.random.key(7)\nfor _ in range(5): key = jax.random.split(key)[0]\n"
    key = bench.bare(python(), "-c", splitting + "print(jax.random.key_data(key).tolist())", env=ON_THE_CPU).printed
    result = bench.run("--gpu", "rtx-4090", python(), STATE)

    assert result.printed == {"steps": 5, "key": key}
    assert (result.gpu["ledger"]["parameters"], result.gpu["ledger"]["optimizer"]) == pytest.approx(
        (576 * MIB, 1152 * MIB), rel=0.01
    )
    assert result.host["peak_bytes"] < 1.2 * GIB < result.gpu["peak_allocated_bytes"] / 2
    assert result.gpu["peak_reserved_bytes"] == pytest.approx(0.75 * result.gpu["capacity_bytes"], abs=256)
    assert [each["where"]["line"] for each in result.report["prediction"]["steered"]] == [
        marked_line(STATE, "# steered")
    ]


def test_arrays_come_and_go_as_on_a_real_card(bench):
    script = bench.script("""
        import json, jax, jax.numpy as jnp, numpy as np
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        seen, cards = {}, jax.devices("gpu")
        def note(name):
            seen[name] = [card.memory_stats()["bytes_in_use"] >> 20 for card in cards]

        x = jnp.ones((4096, 4096))
        fetched = np.asarray(x), jax.device_get(x), jax.device_put(x, jax.devices("cpu")[0])
        note("made")
        del x
        note("fetched")
        rows = NamedSharding(Mesh(np.array(cards), ("cards",)), PartitionSpec("cards"))
        x = jax.device_put(fetched[0], rows)
        note("sharded")
        y = jax.jit(lambda x: x + 1, donate_argnums=0)(x)
        note("donated")
        x = jax.device_put(y, rows.with_memory_kind("pinned_host"))
        y.delete()
        note("offloaded")
        jax.jit(lambda x: jax.debug.print("{}", x.sum()))(jnp.arange(4)); jax.effects_barrier()
        print(json.dumps(seen))
    """)
    result = bench.run("--gpu", "l4:2", python(), script)

    assert result.printed == {
        "made": [64, 0],
        "fetched": [0, 0],
        "sharded": [32, 32],
        "donated": [32, 32],
        "offloaded": [0, 0],
    }
    assert result.stdout.startswith("6\n")


def test_a_leak_on_the_card_has_its_holder_and_its_line(bench):
    script = bench.script("""
        import jax, jax.numpy as jnp

        @jax.jit
        def step(weights, x):
            return [each * 0.9 for each in weights], x @ weights[0]

        weights, x, history = [jnp.ones((512, 512)), jnp.ones((512, 256))], jnp.ones((8192, 512)), []
        for _ in range(1000):
            weights, output = step(weights, x)
            history.append(output)  # change this
    """)
    result = bench.run("--gpu", "t4", python(), script)

    assert (result.outcome["ran_out_of"], result.causes[0]) == ("gpu", "outputs-piled-up")
    assert (result.finding["holder"], result.finding["where"]["line"]) == ("history", marked_line(script))


def fit(bench, *options):
    command = ["--gpu", "t4", "--gpu-memory", "8GiB", python(), LAYERS, "--width", 4096, *options]
    bench.bare(*WHYOOM, "fit", "--json", "fit.json", *command, env=GROWING)
    return json.loads((bench.folder / "fit.json").read_text()), command


@pytest.mark.parametrize(
    ("layers", "levers"),
    [(8, ["donate"]), pytest.param(13, ["donate", "memory-share"], marks=pytest.mark.slow)],
)
def test_fit_tries_donation_and_a_larger_share(bench, layers, levers):
    answer, command = fit(bench, "--layers", layers, "--batch", 64)

    assert (answer["fits"], [each["lever"] for each in answer["changes"]]) == (True, levers)
    assert bench.run("--plan", "whyoom-plan.toml", *command).report["prediction"]["verdict"] == "fits"
    small = [python(), LAYERS, "--width", 64, "--batch", 8]
    planned = bench.run("--plan", "whyoom-plan.toml", *small, env=ON_THE_CPU)
    assert (planned.status, planned.stdout) == (0, bench.bare(*small, env=ON_THE_CPU).stdout)


@pytest.mark.slow
def test_fit_names_the_layer_to_checkpoint_and_that_is_enough(bench):
    answer, command = fit(bench, "--layers", 6, "--batch", 12_288, "--donate")

    assert answer["fits"] is False
    assert any("jax.checkpoint" in note and "`layer`" in note for note in answer["notes"])
    assert bench.run(*command, "--recompute").report["prediction"]["verdict"] == "fits"


@pytest.mark.slow
def test_a_jax_that_cannot_compile_for_the_card_names_those_that_can(bench):
    result = bench.run("--gpu", "t4", runtime("jax_between"), "-c", "import jax; print(jax.numpy.ones(2).sum())")

    assert (result.stdout, result.report["prediction"]["verdict"]) == ("2.0\n", "unknown")
    assert any("0.6.2" in note and "0.10 to 0.12" in note for note in result.report["notes"])


@pytest.mark.slow
def test_arrays_whose_end_cannot_be_seen_give_no_prediction(bench):
    result = bench.run("--gpu", "t4", python(), "-c", "import jax.numpy as jnp; x = jnp.ones((4096, 4096), 'int4')")

    assert result.report["prediction"]["verdict"] == "unknown"
    assert "int4" in result.outcome["summary"]
