"""The usual causes of a failure like this one, where the figures cannot tell. The context orders them."""

import re
from collections.abc import Iterator

from whyoom.importers.text.context import Context, Doing
from whyoom.triage.balance import Balance
from whyoom.triage.lead import Lead

TRAINED = 3  # lines of progress, after which a job is taken to have fitted for a while
MOSTLY_LIVE = 0.7  # of the card
SET_THE_DEVICE = "call `torch.cuda.set_device(local_rank)` first, and load checkpoints with `map_location='cpu'`"
PREALLOCATORS = {
    "JAX": "set XLA_PYTHON_CLIENT_PREALLOCATE=false, or lower XLA_PYTHON_CLIENT_MEM_FRACTION",
    "TensorFlow": "set TF_FORCE_GPU_ALLOW_GROWTH=true",
}
_USUAL = {
    "activations-too-large": ("The batch or the input may be too large.", "halve the batch, and accumulate gradients"),
    "model-state-too-large": (
        "Weights, gradients and optimizer state may not fit at any batch size.",
        "lower the precision, use adapters or an 8-bit optimizer, or shard",
    ),
    "graph-retained": ("A loss may be kept from step to step with its graph.", "sum `loss.item()`, and not `loss`"),
    "outlier-batch": ("One long sample may have set the peak.", "cap the length, or batch by tokens"),
    "eval-with-grad": ("Evaluation may be recording gradients.", "put it under `torch.no_grad()`"),
    "outputs-piled-up": ("Outputs may be collecting, batch after batch.", "reduce each batch before keeping it"),
    "phase-leftovers": ("Training's gradients and last outputs may still be alive.", "release them before evaluating"),
    "checkpoint-copy": ("The checkpoint may be a second copy beside the model.", "load it to the CPU, and drop it"),
    "stale-models": ("Models from earlier cells may still be alive.", "restart the kernel, and run it once"),
    "device-imbalance": ("DataParallel gathers every output on one card.", "use DistributedDataParallel"),
    "dataset-in-memory": ("The whole data set may be in memory at once.", "map or stream it, in a narrow dtype"),
    "uncollected-garbage": (
        "Dead arrays may be waiting for the collector, which sees only their handles.",
        "run with `--remedy paced-gc`",
    ),
    "run-ahead": ("The engine may have queued many steps.", "wait for the loss once a step"),
    "copy-on-read": ("Each worker may be copying a list of Python objects as it reads.", "keep them in one flat array"),
    "loader-buffers": (
        "Prefetch or shuffle queues may hold much decoded data.",
        "use fewer workers, or a smaller buffer",
    ),
    "per-rank-copy": (
        "Every rank may be loading the whole model or data set.",
        "load it with `mmap=True`, or in shards",
    ),
    "other-process": ("Another process may hold the card.", "look at `nvidia-smi` before the job starts"),
}
_ON_A_CARD: dict[Doing | None, tuple[str, ...]] = {
    "optimizer": ("model-state-too-large", "activations-too-large"),
    "model": ("model-state-too-large",),
    "checkpoint": ("checkpoint-copy", "model-state-too-large"),
    "evaluation": ("eval-with-grad", "outputs-piled-up", "activations-too-large", "phase-leftovers"),
    "generation": ("activations-too-large", "model-state-too-large"),
    "data": ("dataset-in-memory", "activations-too-large"),
}
_JOINS = re.compile(r"\b(cat|concat|concatenate|[hv]?stack)\(")
_OF_PYTORCH = ("graph-retained", "eval-with-grad", "copy-on-read")
_ANYONES = ("A DataLoader", "CUDA", "cuBLAS", "cuDNN", "NCCL", "The job")  # speakers that may be serving it
_WHEN: dict[Doing | None, str] = {"optimizer": "in the optimizer's step", "model": "while the model was being placed"}


def preallocators(context: Context) -> list[str]:
    return [name for name in PREALLOCATORS if name in context.frameworks]


def usual(balance: Balance, context: Context) -> Iterator[Lead]:
    sign, named = balance.sign, context.frameworks
    if sign.pool == "shm" or sign.trait in ("absurd", "pinned", "commit") or (sign.trait == "program" and sign.meaning):
        return
    if sign.pool == "gpu" and context.says("vllm"):
        fix = "lower `gpu_memory_utilization` or `max_model_len`, or pass `--enforce-eager`"
        yield Lead("preallocation", "possible", "vLLM's cache may have left no room for its other work.", fix)
        return
    for cause in _on_a_card(balance, context) if sign.pool == "gpu" else _on_the_host(balance, context):
        if cause not in _OF_PYTORCH or "PyTorch" in named or (not named and sign.speaker in _ANYONES):
            yield Lead(cause, "possible", *_USUAL[cause])


def suggested(balance: Balance, context: Context) -> Iterator[Lead]:
    """By a setting, a framework or the place of the failure."""
    sign = balance.sign
    if context.says("allow_gc=False", "allow_gc = False", "allow_gc: False"):
        yield Lead(
            "phase-leftovers",
            "likely" if sign.speaker == "Theano" else "possible",
            "With `allow_gc=False`, Theano keeps every function's intermediates between calls.",
            "set `allow_gc=True`, or run with `whyoom run --remedy release-between-phases`",
        )
    if sign.trait == "outside" and not context.says("preallocate=false", "allow_growth=true", "set_memory_growth"):
        for name in preallocators(context):
            summary = f"{name} reserves most of the card at once, which may have left no room beside its pool."
            yield Lead("preallocation", "possible", summary, PREALLOCATORS[name])
    for cause in _of_a_framework(context) if sign.pool != "shm" else ():
        yield Lead(cause, "possible", *_USUAL[cause])
    if context.doing == "evaluation" and context.place and _JOINS.search(context.place.source or ""):
        yield Lead("outputs-piled-up", "possible", *_USUAL["outputs-piled-up"], ("the failing line joins arrays",))
    if context.doing in _WHEN and balance.share(sign.allocated) >= MOSTLY_LIVE and context.progress < TRAINED:
        fact = f"it failed {_WHEN[context.doing]}, with {balance.share(sign.allocated):.0%} of the card live"
        summary = "The model's own state does not fit, so a smaller batch will hardly help."
        yield Lead("model-state-too-large", "likely", summary, _USUAL["model-state-too-large"][1], (fact,))


def _on_a_card(balance: Balance, context: Context) -> Iterator[str]:
    if balance.sign.trait == "outside" or balance.had_room:
        yield "other-process"
    if balance.had_room:
        return
    if context.says("Dst tensor is not initialized"):
        yield "dataset-in-memory"
    if context.passed_through("gather", "gather_map"):
        yield "device-imbalance"
    if context.doing in _ON_A_CARD:
        yield from _ON_A_CARD[context.doing]
    elif context.progress >= TRAINED:
        yield from ("graph-retained", "outlier-batch", "outputs-piled-up", "activations-too-large")
    else:
        yield from ("activations-too-large", "model-state-too-large")
    if context.in_a_notebook:
        yield "stale-models"
    yield from ("graph-retained",) * (context.doing in (None, "forward", "backward"))
    yield from ("other-process",) * (balance.outside is None and balance.sign.backend == "cuda")


def _on_the_host(balance: Balance, context: Context) -> Iterator[str]:
    trained = context.progress >= TRAINED
    if context.says("DataLoader worker", "pt_data_worker"):
        yield from ("copy-on-read", "loader-buffers")
    if context.says("shuffle buffer"):
        yield "loader-buffers"
    if not trained and (balance.sign.rank is not None or context.says("torchrun", "deepspeed", "torch.distributed")):
        yield "per-rank-copy"
    if context.doing in ("model", "checkpoint"):
        yield from ("checkpoint-copy", "model-state-too-large")
    elif context.doing in ("forward", "backward"):
        yield from ("activations-too-large", "graph-retained")
    yield from ("outputs-piled-up", "copy-on-read") if trained else ("dataset-in-memory", "outputs-piled-up")
    yield "loader-buffers"


def _of_a_framework(context: Context) -> Iterator[str]:
    if {"Julia", "R"} & set(context.frameworks):
        yield "uncollected-garbage"
    if "MXNet" in context.frameworks:
        yield "run-ahead"
