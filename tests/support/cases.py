"""Every job of which `tests/replay` has a recording, by name. `make record CASES="NAME ..."` records them anew."""

import contextlib
from dataclasses import dataclass, field, replace

import runtimes
from bench import GIB, JOBS, MIB, ROOT, STEADY, TWO_RANKS, WHYOOM, cuda_python

EXAMPLES = ROOT / "examples"
FAULTY, HEALTHY, IDIOMS, ALIKE, CUDA = (JOBS / name for name in ("faulty", "healthy", "idioms", "look_alikes", "cuda"))
GROWING = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


@dataclass(frozen=True)
class Case:
    runtime: str  # `torch`, `cuda` for PyTorch's CUDA build, or one of those that `make test-frameworks` installs
    arguments: tuple
    options: tuple = ()  # whyoom's
    environment: dict = field(default_factory=dict)
    card_bytes: int = 0  # of a card that whyoom takes for a real one
    neighbours: tuple = ()  # the MiB that other processes have on it
    shm: str = ""  # the size of a /dev/shm of its own

    def given(self, *arguments):
        return replace(self, arguments=(*self.arguments, *arguments))

    def under(self, *options):
        return replace(self, options=(*self.options, *options))

    def setting(self, **variables):
        return replace(self, environment={**self.environment, **variables})

    def run(self, bench):
        command = [*self.options, *self._program(), *self.arguments]
        if self.shm:
            return bench.with_small_mount("/dev/shm", self.shm, *WHYOOM, "run", "--json", "report.json", *command)
        if self.card_bytes:
            (bench.folder / "cards").mkdir()
            bench.install_cards(bench.folder / "cards", self.card_bytes)
        with contextlib.ExitStack() as others:
            for mebibytes in self.neighbours:
                others.enter_context(bench.neighbour(mebibytes))
            return bench.run(*command, env=self.environment)

    def _program(self):
        if self.runtime == "shell":
            return ["sh", "-c"]
        if self.runtime == "torch":
            return ["python"]
        return [cuda_python() if self.runtime == "cuda" else runtimes.runtime(self.runtime)]


def on_the_host(*arguments, runtime="torch"):
    return Case(runtime, arguments, environment=STEADY)


def predicted(card, *arguments, memory=None, runtime="cuda"):
    case = Case(runtime, arguments, ("--gpu", card))
    return case.under("--gpu-memory", memory) if memory else case


def on_a_card_of(size, *arguments, neighbours=()):
    """As on a real card, where nothing measures the whole need."""
    return Case("cuda", arguments, card_bytes=size, neighbours=neighbours)


def with_its_cure(name, case, cure="--fixed"):
    return {name: case, f"{name}.cured": case.given(cure)}


HOST_FAULTS = [
    *("closure_collects", "closure_cycle", "decoded_clips", "deep_queue", "flag_not_passed_on", "hidden_state"),
    *("idle_checkpointing", "inference_with_grad", "joined_each_batch", "kept_checkpoint", "kept_folds", "kept_trials"),
    *("last_error", "last_outputs", "lightning_outputs", "list_of_records", "logged_records", "long_sample"),
    *("metric_graphs", "numpy_slices", "open_figures", "shuffled_after_decoding", "small_outputs", "summed_loss"),
    "widened_images",
]
CARD_FAULTS = [
    *(FAULTY / f"{name}.py" for name in ("inference_with_grad", "kept_checkpoint", "last_error", "last_outputs")),
    *(FAULTY / f"{name}.py" for name in ("long_sample", "metric_graphs", "small_outputs")),
    *(CUDA / f"{name}.py" for name in ("collected_in_a_cycle", "sliced")),
]
# Each with its cause, its holder and its lever.
KEEPERS = {
    "cycled": ("outputs-piled-up", "for … in zip(…)", "iterate-afresh"),
    "comprehension": ("outputs-piled-up", "[… for …]", "reduce-each-batch"),
    "hooks": ("outputs-piled-up", "model[0]._forward_hooks", "remove-the-hook"),
    "method": ("stale-models", "Wide.offset", "no-cache-on-a-method"),
    "callback": ("stale-models", "the callback Wide.close", "unregister"),
    "by_shape": ("outputs-piled-up", "masks", "bound-the-cache"),
    "running": ("graph-retained", "model.spread", "update-without-grad"),
    "each_epoch": ("outputs-piled-up", "maps", "clear-each-epoch"),
}
HEALTHY_JOBS = sorted(script.stem for script in HEALTHY.glob("*.py"))
HEALTHY_ON_A_CARD = ["gan_with_penalty", "length_warm_up", "ring_buffer", "rollouts"]


def _on_the_host():
    cases = {name: on_the_host(HEALTHY / f"{name}.py") for name in HEALTHY_JOBS}
    for name in HOST_FAULTS:
        cases |= with_its_cure(name, on_the_host(FAULTY / f"{name}.py"))
    for name in ("meters", "two_climbs", "two_piles"):
        cases[name] = on_the_host(FAULTY / f"{name}.py")
    for kind in (*KEEPERS, "scheduled"):
        cases[f"keepers.{kind}"] = on_the_host(FAULTY / "keepers.py", kind)
    for kind in ("evaluates", "keeps"):
        cases[f"shared_helper.{kind}"] = on_the_host(FAULTY / "shared_helper.py", kind)
    for kind in ("result", "error", "variable"):
        cases[f"notebook.{kind}"] = on_the_host(FAULTY / "notebook.py", kind)
    table = on_the_host(*TWO_RANKS, FAULTY / "whole_table_in_each_rank.py")
    holes, leak = Case("torch", (FAULTY / "holes_in_the_heap.py",)), on_the_host(FAULTY / "slow_leak.py", 128, 0)
    threads = Case("torch", (FAULTY / "threads_that_decode.py",)).setting(MALLOC_ARENA_MAX="16")
    twice = f"python {FAULTY / 'lingering.py'} {FAULTY / 'closure_collects.py'}"
    return cases | {
        **with_its_cure("whole_table", table, "--shards"),
        "closure_collects.twice": Case("shell", (f"{twice} & {twice}; wait",)),
        "decoded_clips.limited": cases["decoded_clips"].under("--limit", "500MiB"),
        "deep_queue.small_shm": Case("torch", (FAULTY / "deep_queue.py", "--fixed"), shm="24m"),
        "holes": holes,
        "holes.limited": holes.under("--limit", "720MiB"),
        "piled_losses.limited": on_the_host(EXAMPLES / "piled_losses.py").under("--limit", "650MiB"),
        "slow_leak.early": leak.under("--limit", "600MiB", "--steps", 150),
        "slow_leak.limited": leak.under("--limit", "600MiB"),
        "threads": threads,
        "threads.cured": threads.under("--remedy", "malloc-tuning"),
    }


def _look_alikes():
    cases = {"sliced_table": on_the_host(ALIKE / "sliced_table.py")}
    for bound in ("pops", "slices", "ring", "none"):
        cases[f"buffer.{bound}"] = on_the_host(ALIKE / "buffer.py", "arrays", bound, 100)
    for bound in ("pops", "none"):
        cases[f"object_buffer.{bound}"] = on_the_host(ALIKE / "buffer.py", "objects", bound, 100)
    cases["buffer.limited"] = on_the_host(ALIKE / "buffer.py", "arrays", "pops", 1000).under("--limit", "900MiB")
    for kind in ("learns", "logs", "hoards"):
        cases[f"episodes.{kind}"] = on_the_host(ALIKE / "episodes.py", kind)
    cases["episodes.cut_short"] = cases["episodes.learns"].under("--steps", 25)
    for kind in ("in_each_step", "at_the_end", "only_a_number", "the_next_one"):
        cases[f"resumed.{kind}"] = on_the_host(ALIKE / "resumed.py", kind)
    return cases


def _in_libraries():
    plain = ("lightning_fit", "lightning_data", "plain_epoch", "plain_features", "trainer_long_text", "class_cycle")
    cases = {name: on_the_host(IDIOMS / f"{name}.py") for name in (*plain, "healthy_probe")}
    for name in ("accelerate_loop", "metric_state", "lightning_predict"):
        cases |= with_its_cure(name, on_the_host(IDIOMS / f"{name}.py"))
    trainer, own_class = IDIOMS / "trainer_metrics.py", IDIOMS / "class_trainer.py"
    accelerate = ["-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", 2]
    return cases | {
        **with_its_cure("trainer_train", on_the_host(trainer, "train"), "--each-batch"),
        **with_its_cure("trainer_predict", on_the_host(trainer, "predict"), "--preprocess"),
        **with_its_cure("gpu.trainer_evaluate", on_a_card_of(480 * MIB, trainer, "evaluate"), "--accumulate"),
        "accelerate_loop.limited": cases["accelerate_loop"].under("--limit", "800MiB"),
        "healthy_lightning": on_the_host(IDIOMS / "healthy_lightning.py").under("--limit", "1500MiB"),
        "lightning_data.small_shm": Case("torch", (IDIOMS / "lightning_data.py",), shm="12m"),
        "gpu.lightning_large": on_a_card_of(15 * GIB, IDIOMS / "lightning_large.py", 48),
        "gpu.accelerate_large": on_a_card_of(15 * GIB, IDIOMS / "accelerate_large.py"),
        "gpu.accelerate_ranks": predicted("t4:2", *accelerate, IDIOMS / "accelerate_ranks.py"),
        "gpu.class.pairs": on_a_card_of(15 * GIB, own_class, "pairs"),
        "gpu.class.capped": on_a_card_of(15 * GIB, own_class, "capped"),
        "gpu.class.fragmented": on_a_card_of(4800 * MIB, own_class, "steady"),
        "gpu.class.tight": on_a_card_of(7 * GIB, own_class, "steady", neighbours=(1024,)),
        "gpu.class.crowded": on_a_card_of(7 * GIB, own_class, "steady", neighbours=(1024, 2560)),
        "gpu.class.parallel": predicted("t4:2", own_class, "parallel"),
    }


def _waste_on_cards():
    cases = {f"gpu.{name}": predicted("t4", HEALTHY / f"{name}.py", "--cuda") for name in HEALTHY_ON_A_CARD}
    for script in CARD_FAULTS:
        cases |= with_its_cure(f"gpu.{script.stem}", predicted("t4", script, "--cuda"))
    for kind in ("lengths", "offload", "even"):
        cases[f"gpu.pinned.{kind}"] = predicted("t4", CUDA / "pinned.py", kind).setting(**STEADY)
    for kind in ("loop", "class", "deep"):
        cases[f"gpu.convolved.{kind}"] = predicted("a100-40gb", CUDA / "convolved.py", kind)
    for kind in ("loop", "class"):
        cases[f"gpu.convolved.{kind}.cured"] = cases[f"gpu.convolved.{kind}"].given("--fixed")
    stray = predicted("a100-40gb:2", *TWO_RANKS, CUDA / "stray.py")
    fragments = predicted("t4", CUDA / "fragments.py", memory="1GiB")
    return cases | {
        **with_its_cure("gpu.gathered", predicted("t4:4", CUDA / "gathered.py")),
        **with_its_cure("gpu.stray.resumes", stray.given("--resumes")),
        **with_its_cure("gpu.final_scoring", predicted("t4", CUDA / "final_scoring.py")),
        "gpu.final_scoring.between": predicted("t4", CUDA / "final_scoring.py", "between"),
        "gpu.stray": stray,
        "gpu.fragments": fragments,
        "gpu.fragments.cured": fragments.under("--remedy", "expandable-segments"),
        "gpu.metric_graphs.full": cases["gpu.metric_graphs"].under("--gpu-memory", "320MiB"),
        "gpu.built_on_the_host": predicted("t4:2", *TWO_RANKS, CUDA / "built_on_the_host.py").setting(**STEADY),
        "gpu.pinned_outputs": predicted("t4", CUDA / "pinned_outputs.py").setting(**STEADY),
    }


def _needs():
    classifier = predicted("rtx-4060", CUDA / "classifier.py", "--batch")
    wide = predicted("t4", CUDA / "wide_model.py", memory="9GiB")
    needs, blocks = predicted("t4", CUDA / "needs.py"), predicted("t4", CUDA / "blocks.py")
    cases = {f"gpu.{name}": needs.given(name) for name in ("square_feature_map", "micro_batches", "one_huge_image")}
    for kind in ("attention", "logits", "broadcast"):
        cases[f"gpu.giant.{kind}"] = predicted("t4", CUDA / "giants.py", kind, memory="12GiB")
    return cases | {
        "gpu.giant.attention.cured": predicted("t4", CUDA / "giants.py", "attention", "--fixed"),
        "gpu.classifier": classifier.given(128),
        "gpu.classifier.smaller": classifier.given(80),
        "gpu.classifier.recomputed": classifier.given(128, "--checkpoint"),
        "gpu.classifier.mixed": classifier.given(128, "--amp"),
        "gpu.classifier.real": on_a_card_of(3 * GIB, CUDA / "classifier.py", "--batch", 128),
        "gpu.wide": wide,
        "gpu.wide.fused": wide.given("--fused"),
        "gpu.wide.bfloat16": wide.given("--bfloat16"),
        "gpu.wide.capped": predicted("t4", CUDA / "capped.py", CUDA / "wide_model.py"),
        "gpu.wide.crowded": on_a_card_of(12 * GIB, CUDA / "wide_model.py", neighbours=(8000,)),
        "gpu.wide.shut_out": on_a_card_of(12 * GIB, CUDA / "wide_model.py", neighbours=(12100,)),
        "gpu.weights": on_a_card_of(400 * MIB, CUDA / "needs.py", "weights"),
        "gpu.sequence_first": needs.given("sequence_first", 200),
        "gpu.sequence_first.smaller": needs.given("sequence_first", 128),
        **with_its_cure("gpu.state_and_batch", needs.given("state_and_batch"), "fused"),
        "gpu.waste_and_need.8": needs.given("waste_and_need", 8),
        "gpu.waste_and_need.20": needs.given("waste_and_need", 20),
        **with_its_cure("gpu.blocks", blocks.given(80_000), "autocast"),
        "gpu.blocks.recomputes": blocks.given(200_000, "recomputes"),
        "gpu.blocks.groups": blocks.given(200_000, "groups"),
        "gpu.own_cache": predicted("l4", CUDA / "own_cache.py", 16, 8192, memory="2GiB"),
        "gpu.beams": predicted("l4", CUDA / "generating.py", 2, 6000, "num_beams=4", memory="2GiB"),
        "gpu.static_cache": predicted("l4", CUDA / "generating.py", 1, 16000, "cache_implementation='static'"),
    }


def _verdicts():
    job = predicted("t4", CUDA / "verdicts.py")
    plain = ("own_error", "indices_read_on_the_host", "predictions", "without_a_step", "outlives_refusals")
    cases = {f"gpu.{name}": job.given(name) for name in (*plain, "exits_quietly", "pins_too_much")}
    return cases | {
        "gpu.lacking_an_operator": job.given("lacking_an_operator", 2),
        "gpu.lacking_an_operator.later": job.given("lacking_an_operator", 300),
        "gpu.indices_read_as_a_number": job.given("indices_read_as_a_number", 17_000_000),
        "gpu.indices_few_enough": job.given("indices_read_as_a_number", 9_000_000),
        "gpu.without_a_step.backward": job.given("without_a_step", "backward"),
        "gpu.without_a_step.evaluates": job.given("without_a_step", "evaluates"),
    }


# The runtime, the job, its cause and the remedy for it.
FOUNDING_PROBLEMS = {
    "julia.finalizers": ("julia", [EXAMPLES / "finalizers.jl"], "uncollected-garbage", "paced-gc"),
    "r.finalizers": ("r", [EXAMPLES / "finalizers.R"], "uncollected-garbage", "paced-gc"),
    "mxnet.records": ("mxnet", [EXAMPLES / "mxnet_records.py"], "loader-buffers", "loader-budget"),
    "mxnet.queue": ("mxnet", [EXAMPLES / "mxnet_queue.py"], "run-ahead", "bound-queue"),
    "theano.phases": ("theano", [EXAMPLES / "theano_phases.py"], "phase-leftovers", "release-between-phases"),
    "pytensor.phases": (
        "pytensor",
        [EXAMPLES / "theano_phases.py", "pytensor"],
        "phase-leftovers",
        "release-between-phases",
    ),
    "tensorflow.prefetch": ("tensorflow", [EXAMPLES / "tf_pipeline.py", "prefetch"], "loader-buffers", "loader-budget"),
}


def _in_other_frameworks():
    cases, jobs = {}, runtimes.JOBS
    for name, (runtime, job, _, _) in FOUNDING_PROBLEMS.items():
        case = on_the_host(*job, runtime=runtime)
        cases |= {f"{name}.cured": case.given("--fixed"), name: case}  # in this order, since Theano compiles once
    for stage in ("shuffle", "cache", "autotune"):
        cases[f"tensorflow.{stage}"] = on_the_host(EXAMPLES / "tf_pipeline.py", stage, runtime="tensorflow")
    for kind in ("lengths", "buckets", "rates"):
        cases[f"jax.{kind}"] = on_the_host(jobs / "jax_shapes.py", kind, runtime="jax")
    predict = on_the_host(jobs / "keras_predict.py", runtime="tensorflow")
    layers = predicted("t4", jobs / "jax_layers.py", memory="4GiB", runtime="jax_current").setting(**GROWING)
    share = predicted("t4", jobs / "jax_state.py", memory="1GiB", runtime="jax_cuda")
    return cases | {
        **with_its_cure("jax.history", on_the_host(jobs / "flax_history.py", runtime="jax")),
        **with_its_cure("tensorflow.fit", on_the_host(jobs / "keras_fit.py", runtime="tensorflow")),
        **with_its_cure("tensorflow.predict", predict.setting(TF_ENABLE_ONEDNN_OPTS="0")),
        "tensorflow.predict.pooled": predict,
        "jax.embedding": predicted("t4", EXAMPLES / "jax_embedding.py", runtime="jax_cuda"),
        "jax.generous_share": share.given(0.8),
        "jax.close_share": share.given(0.35),
        **with_its_cure("jax.undonated", layers.given("--batch", 64), "--donate"),
        "jax.undonated.kept": layers.given("--batch", 64, "--keep"),
        "jax.train_state": predicted("rtx-4090", jobs / "flax_state.py", runtime="jax_current"),
        "jax.over_its_share": layers.given("--layers", 24, "--batch", 64, "--donate"),
        "jax.large_batch": layers.given("--batch", 100_000, "--donate"),
        "jax.large_batch.recomputed": layers.given("--batch", 100_000, "--donate", "--recompute"),
        "jax.large_state": layers.given("--layers", 40, "--batch", 64, "--donate"),
        "mxnet.learner": on_the_host(jobs / "mxnet_learner.py", runtime="mxnet"),
        "mxnet.records.shallow": cases["mxnet.records"].given("--shallow"),
        "r.batch_32": Case("r", (EXAMPLES / "finalizers.R", 32)),
        "r.batch_128": Case("r", (EXAMPLES / "finalizers.R", 128)),
    }


CASES = {
    **_on_the_host(),
    **_look_alikes(),
    **_in_libraries(),
    **_waste_on_cards(),
    **_needs(),
    **_verdicts(),
    **_in_other_frameworks(),
}
