"""One file for each cause: what it is, its tests on the evidence, and the changes that cure it."""

from importlib import import_module

from whyoom.diagnose.cause import Cause

# The more specific cause comes first, and a holder that it explains is not offered to the rest.
_IN_ORDER = (
    "stray_context",
    "uncollected_garbage",
    "notebook_leftovers",
    "exception_holds_tensors",
    "view_pins_storage",
    "graph_retained",
    "eval_with_grad",
    "stale_models",
    "checkpoint_copy",
    "per_rank_copy",
    "dataset_in_memory",
    "loader_buffers",
    "outputs_piled_up",
    "phase_leftovers",
    "state_not_donated",
    "saver_off",
    "outlier_batch",
    "device_imbalance",
    "copy_on_read",
    "run_ahead",
    "compile_cache_growth",
    "host_object_leak",
    "pinned_memory",
    "library_workspace",
    "preallocation",
    "fragmentation",
    "malloc_retention",
    "shm_too_small",
    "allocator_cap",
    "other_process",
    "giant_tensor",
    "context_too_long",
    "model_state_too_large",
    "activations_too_large",
    "host_limit",
)
CAUSES: dict[str, Cause] = {name.replace("_", "-"): import_module(f"{__name__}.{name}").CAUSE for name in _IN_ORDER}
