"""What an operator's schema and name say about following it."""

from __future__ import annotations

import functools
import re

from .guesses import WHOLE_DRAWS
from .shadows import torch, unpatched

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These write no values. The last would say whether a gradient overflowed, and placeholders never do.
_INERT = re.compile(
    r"::(empty|view|as_strided|unfold\b|_reshape_alias|_nested_view|set_|resize_|record_stream|is_set_to|_assert_"
    r"|_efficientzero|_use_|_fused_sdp_choice|_validate_|_amp_foreach_non_finite_check)"
)

# A model's own arithmetic. Its results are placeholders, however small, or else a trial would be a training run.
_ARITHMETIC = re.compile(
    r"mm\b|mm_|addmv|conv|attention|rnn|_norm|pool|dropout|backward|_foreach|_fused|loss|upsample|sampler|roi_|_bag"
    r"|linalg|fft|quant|sparse|nested"
)
_RANDOM_INTEGERS = {"random_", "randperm"}
_OVERWRITING = {"copy_", "fill_", "zero_", "random_", "_cummax_helper", "_cummin_helper"}
_KEEPING_EQUALS = {"copy_", "fill_", "zero_", "all", "any", "amax", "amin"}
_NUMBERS = (bool, int, float, complex)


def is_followed(name: str) -> bool:
    return not _INERT.search(name)


def served_by(name: str) -> str:
    """These kernels put their number on the card as a kind of tensor that PyTorch cannot hand to Python."""
    base, _, overload = name.partition(".")
    if base in ("aten::pow", "aten::isin") and overload.startswith("Scalar"):
        return base + (".Tensor_Tensor_out" if overload.endswith("_out") else ".Tensor_Tensor")
    if base in ("aten::bucketize", "aten::searchsorted"):
        return name.replace(".Scalar", ".Tensor")
    return name


class Operator:
    def __init__(self, full_name: str) -> None:
        namespace, name, overload = re.split(r"::|\.", served_by(full_name) + ".default")[:3]
        self._numbers_go_to_the_card = served_by(full_name) != full_name
        self.name = name
        self.call = getattr(getattr(getattr(torch.ops, namespace), name), overload)
        arguments, tags = self.call._schema.arguments, self.call.tags
        self.names = [argument.name for argument in arguments]
        self.written = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
        self.overwritten = {each.name for each in arguments if each.is_out}
        if name in _OVERWRITING:
            self.overwritten.update(self.written)
        self.is_random = name in _RANDOM_INTEGERS
        self.is_computed = not _ARITHMETIC.search(name) and (
            torch.Tag.nondeterministic_seeded not in tags or self.is_random or name in (*WHOLE_DRAWS, "multinomial")
        )
        self.keeps_equals = torch.Tag.pointwise in tags or name in _KEEPING_EQUALS
        self._tensors = [index for index, each in enumerate(arguments) if str(each.type) == "Tensor"]

    def with_tensors_for_numbers(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The 2 of `x + 2` is a tensor inside PyTorch and a number in Python, which the kernel would refuse."""
        for index in self._tensors:
            if index < len(arguments) and type(arguments[index]) in _NUMBERS:
                tensor = _as_tensor(arguments[index], arguments, self._numbers_go_to_the_card)
                arguments = (*arguments[:index], tensor, *arguments[index + 1 :])
        return arguments


_HOST_ONLY = torch._C.DispatchKeySet(torch._C.DispatchKey.BackendSelect)
_ABOVE = torch._C._dispatch_keyset_full() - torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.Python)


def unobserved() -> Any:
    """Within this, no autograd, autocast, transform or mode of the job's sees an operator."""
    return torch._C._ForceDispatchKeyGuard(_HOST_ONLY, _ABOVE)


def _as_tensor(number: Any, arguments: tuple[Any, ...], on_the_card: bool) -> Any:
    with torch._C.DisableTorchFunction():
        other = next(each for each in arguments if isinstance(each, torch.Tensor))
        tensor = _on_the_host(number, other.dtype, bool(other.dim()) and not on_the_card)
        if not on_the_card:
            return tensor
        with unobserved():
            return tensor.to(other.device)


@functools.lru_cache(maxsize=256, typed=True)
def _on_the_host(number: Any, beside: Any, may_widen: bool) -> Any:
    """It gives the result the type that the number would."""
    with unobserved():
        dtype = torch.result_type(unpatched.empty(1, dtype=beside), number)
        # Beside a tensor with dimensions, a wider scalar of its kind changes no type, and keeps all the digits.
        if may_widen and dtype is beside and dtype is not torch.bool and not dtype.is_complex:
            dtype = torch.float64 if dtype.is_floating_point else torch.int64
        return unpatched.tensor(number, dtype=torch.float64 if type(number) is float else None).to(dtype)
