"""The structures of tap/tap.h and card/card.h that are read from outside. A test holds them against the headers."""

from ctypes import Structure, c_char, c_int64, c_uint16, c_uint32, c_uint64

NAME_BYTES, MOST_UNANSWERED, MOST_DEVICES = 96, 8, 64
ESTIMATED = ("cudnn", "cudnn-layers", "cufft", "cusolver", "cusparse", "driver-pool")
CARD_FILE_BYTES = 320 << 10  # with room for the accounts that follow its head


def _fields(kind: type, *names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names]


class TapBlock(Structure):
    _fields_ = (
        *_fields(c_uint64, "address", "size", "serial", "kind", "site", "tick", "step"),
        *_fields(c_uint16, "stage", "is_pinned"),
        ("next", c_uint32),
    )


class TapHead(Structure):
    _fields_ = (
        ("magic", c_char * 24),
        *_fields(c_uint64, "image", "blocks", "slots"),
        ("small", c_int64),
        *_fields(c_uint64, "active", "forked", "tick", "step", "stage"),
    )


class CardFileHead(Structure):
    _fields_ = (
        ("name", c_char * NAME_BYTES),
        *_fields(c_uint64, "total", "context"),
        *_fields(c_uint32, "count", "major", "minor", "multiprocessors", "clock_mhz", "memory_clock_mhz"),
        *_fields(c_uint32, "lean", "bottomless", "convolved"),
        ("nccl", c_uint64 * MOST_DEVICES),
        ("managed", c_uint64),
        ("estimates", c_uint64 * 2 * len(ESTIMATED)),
        *_fields(c_uint32, "crash_signal", "crash_is_ours"),
        ("crashed_in", c_char * NAME_BYTES),
        ("unanswered", c_char * NAME_BYTES * MOST_UNANSWERED),
    )
