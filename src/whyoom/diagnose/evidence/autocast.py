"""What `torch.autocast` would save of a batch's memory, by the lists of operators in PyTorch's documentation."""

import re
from collections import Counter

from whyoom.diagnose.evidence.demand import Demand, in_float32, size_of

# These work in float32 whatever they are given. Batch norm is not among them.
_IN_FLOAT32 = re.compile(r"(Layer|RMS)Norm|Soft(max|min|plus)|Loss$|^Upsample|^Embedding")
_IN_HALF = re.compile(
    r"(Linear|Conv(Transpose)?\d[dD]|LSTM|GRU|RNN|MultiheadAttention|\w*BatchNorm\w*|\w*Pool\dd|Dropout\w*"
    r"|\w*ReLU6?|GELU|SiLU|Tanh|Sigmoid)"
)
# So do these, on a model's largest tensors, whose copies can take more than the rest saves.
_OVER_FEATURE_MAPS = re.compile(r"(Group|Instance)Norm")
LEAST_HALF = 0.05  # of the batch's memory in 16 bits already, for the job to count as using mixed precision


def saving(demand: Demand) -> int:
    """0 if the job uses it already, or if it may well save nothing."""
    in_half = [block for block in demand.of_the_batch if block.dtype in ("float16", "bfloat16")]
    types = {module.id: module.type for model in demand.process.models for module in model.modules}
    if size_of(in_half) > demand.batch_bytes * LEAST_HALF or any(map(_OVER_FEATURE_MAPS.search, types.values())):
        return 0
    sizes = Counter[str]()
    for block in demand.of_the_batch:
        if block.dtype == "float32":
            sizes[_precision(types.get(block.module, ""))] += block.size
    saved = sizes["half"] // 2 + sizes["unknown"] // 4  # a module's own arithmetic may go either way
    keeps_copies = demand.current is not None and demand.current.graph  # of the weights, in half their size
    return max(0, saved - in_float32(demand.weights) // 2) if keeps_copies else saved


def _precision(module_type: str) -> str:
    if _IN_FLOAT32.search(module_type):
        return "float32"
    return "half" if _IN_HALF.fullmatch(module_type) else "unknown"
