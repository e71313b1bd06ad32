"""Two structures of tap/tap.h as 64-bit words, for the probe, which has no ctypes. A test holds them against it."""

BLOCK = ("address", "size", "serial", "kind", "site", "tick", "step", "stage")  # the last is its low 16 bits
DEVICE_COUNTS = ("live", "floor", "top", "optimizer_top", "pass_top")
