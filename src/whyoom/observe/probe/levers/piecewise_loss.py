"""Two ways to differentiate a loss for a piece of the rows at a time."""

from __future__ import annotations

from ..internals.pytorch import part, torch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .change import Change

checkpoint = part("utils.checkpoint").checkpoint


def widened_sum(losses: Any) -> Any:
    return losses.sum(dtype=torch.promote_types(losses.dtype, torch.float32))


def recomputed_losses(losses_of: Callable[..., Any], pieces: list[Any], targets: list[Any]) -> Any:
    """One for each row. The backward pass computes each piece's logits again."""
    settings = {"use_reentrant": False, "preserve_rng_state": False}
    return torch.cat([checkpoint(losses_of, *each, **settings) for each in zip(pieces, targets)])


def summed_with_gradients(
    change: Change, losses_of: Callable[..., Any], pieces: list[Any], targets: list[Any], weight: Any, bias: Any
) -> tuple[Any, Any]:
    """The sum, and the losses' type. A sum's gradients are known up to a factor, so nothing is computed twice."""
    dtypes = []

    def sum_of(*arguments: Any) -> Any:
        losses = losses_of(*arguments)
        dtypes.append(losses.dtype)
        return widened_sum(losses)

    return _SumWithGradients.apply(change, sum_of, targets, weight, bias, *pieces), dtypes[0]


class _SumWithGradients(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, change: Change, sum_of: Callable[..., Any], targets: list[Any], *sources: Any) -> Any:
        leaves = [None if each is None else each.detach().requires_grad_(each.requires_grad) for each in sources]
        weight, bias, *pieces = leaves
        gradients: dict[int, Any] = {}
        total = 0
        for rows, labels in zip(pieces, targets):
            # Its graph is used at once, so an enclosing recomputation or offloading must not get hold of it.
            with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda each: each):
                loss = sum_of(rows, labels, weight, bias)
            total = total + loss.detach()
            _add_gradients(loss, [each for each in (rows, weight, bias) if each is not None], gradients)
        context.change = change
        context.save_for_backward(*[gradients.get(id(each)) for each in leaves])
        return total

    @staticmethod
    def backward(context: Any, factor: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            context.change.refuse("the job differentiates its loss twice")
        return None, None, None, *[None if each is None else each * factor for each in context.saved_tensors]


def _add_gradients(loss: Any, leaves: list[Any], gradients: dict[int, Any]) -> None:
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    with torch.autocast(loss.device.type, enabled=False):
        for leaf, gradient in zip(wanted, torch.autograd.grad(loss, wanted) if wanted else ()):
            gradients[id(leaf)] = gradients[id(leaf)].add_(gradient) if id(leaf) in gradients else gradient
