"""The job's own PyTorch."""

from __future__ import annotations

import sys

from ..objects import leaves

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_ITEMS = 1024  # of a list or a dictionary, in a model's arguments or results

torch: Any = sys.modules["torch"]
is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling


def part(name: str) -> Any:
    """A module that `import torch` may have left out."""
    __import__(f"torch.{name}")
    return sys.modules[f"torch.{name}"]


def tensors_in(value: object) -> list[Any]:
    return leaves(value, (torch.Tensor,), most=MOST_ITEMS)


def is_plain(tensor: Any) -> bool:
    """Not sparse, sharded, quantized or of a library's own class."""
    is_dense = tensor.layout is torch.strided and not tensor.is_nested and not tensor.is_quantized
    return type(tensor) in (torch.Tensor, torch.nn.Parameter) and is_dense


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() >= 0)


def has_other_ranks() -> bool:
    distributed = torch.distributed
    return bool(distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1)


def on_the_host_like(tensor: Any) -> Any:
    """Room for a copy, page-locked so that a GPU can fill it while the job goes on."""
    return torch.empty_like(tensor, device="cpu", pin_memory=tensor.is_cuda)
