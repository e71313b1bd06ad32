"""What a few pages of a large array say of it. No value is kept."""

from __future__ import annotations

import os

PIECES, PIECE_BYTES = 16, 4096
PRIME = 2**31 - 1
MOST_LEVELS = 1024  # a byte has 256, and each channel of an image may be scaled in its own way
LEAST_REPEATS = 8  # of each level, for their number to be no accident of a small sample
_CODES = {"float32": "I", "float64": "Q", "int16": "h", "int32": "i", "int64": "q"}
_BITS_BEYOND_FLOAT32 = (1 << 29) - 1


def sample(ranges: list[tuple[int, int]], dtype: str) -> dict[str, object]:
    """The fields of `record.events.Holding` for arrays at these addresses, of these sizes."""
    pieces = _read(ranges)
    if not pieces:
        return {}
    joined = b"".join(pieces)
    return {
        "digest": int.from_bytes(joined, "little") % PRIME + 1,
        "blank": sum([not piece.strip(b"\0") for piece in pieces]) * 2 > len(pieces),
        "narrow": _narrow(joined, dtype),
    }


def _read(ranges: list[tuple[int, int]]) -> list[bytes]:
    """Through the kernel, which answers with an error if another thread has freed one meanwhile."""
    pieces = []
    try:
        memory = os.open("/proc/self/mem", os.O_RDONLY)
        try:
            for number in range(PIECES):
                index, part = divmod(number * len(ranges), PIECES)
                address, size = ranges[index]
                offset = size * part // PIECES // 8 * 8
                pieces.append(os.pread(memory, min(PIECE_BYTES, size - offset) // 8 * 8, address + offset))
        finally:
            os.close(memory)
    except (OSError, OverflowError):
        return []
    return [piece for piece in pieces if piece]


def _narrow(data: bytes, dtype: str) -> int:
    """The bytes that each element needs, or 0 if that cannot be told."""
    if dtype not in _CODES:
        return 0
    words: memoryview[int] = memoryview(data).cast(_CODES[dtype])  # type: ignore[call-overload]
    levels = set(words)
    if len(levels) < 2:
        return 0
    if dtype.startswith("int"):
        span = max(levels) - min(0, min(levels))
        return next((size for size in (1, 2, 4) if span < 1 << 8 * size), 8)
    if len(levels) <= min(MOST_LEVELS, len(words) // LEAST_REPEATS):
        return 1
    return 4 if dtype == "float32" or not any(level & _BITS_BEYOND_FLOAT32 for level in levels) else 8
