"""The size of the block that PyTorch's caching allocator gives for a request. A trace has only the request."""

from typing import Any

from whyoom.base.units import MIB

LEAST_BLOCK = 512
SMALL = MIB  # the most in the small pool, and the most that is left attached to a large block
_INTERVALS = 16  # of roundup_power2_divisions: powers of two from 1 MiB


class Rounded(dict[int, int]):
    """By request, worked out at the first use."""

    def __init__(self, settings: dict[str, Any]) -> None:
        table = settings.get("roundup_power2_divisions")
        listed = [table.get(str(1 << power)) if isinstance(table, dict) else 0 for power in range(_INTERVALS)]
        self._divisions = [each if type(each) is int else 0 for each in listed]

    def __missing__(self, request: int) -> int:
        power = max(request, 1).bit_length() - 1
        divisions = self._divisions[min(max(power - 20, 0), _INTERVALS - 1)]
        unit = LEAST_BLOCK
        if divisions > 1 and request > LEAST_BLOCK * divisions:
            unit = 1 << power >> divisions.bit_length() - 1
        self[request] = size = max(LEAST_BLOCK, -(-request // unit) * unit)
        return size


def most_split(settings: dict[str, Any]) -> int:
    """A request of this size or more gets a whole segment."""
    size = settings.get("max_split_size")
    return size if type(size) is int and size > 0 else 1 << 64
