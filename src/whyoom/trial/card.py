"""Sets up virtual cards: the file of accounts that the job's processes share, and their way to it."""

import ctypes
import os
from pathlib import Path
from typing import get_args

from whyoom import native
from whyoom.base.errors import NO_NATIVE_PART, TO_GET_THE_NATIVE_PART, WhyoomError
from whyoom.native.structures import CARD_FILE_BYTES, ESTIMATED, CardFileHead
from whyoom.record.events import Crash, Doubt, LeftOut, Unmodelled, VirtualCard
from whyoom.record.terms import LEFT_OUT_SUFFIX

LIBRARY = Path(native.FOLDER, "libwhyoom_card.so")
_STANDS_IN_FOR = ("libcuda.so.1", "libcuda.so", "libcudart.so", "libnvidia-ml.so.1", "libnvidia-ml.so")

_STEERING = {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}  # it would ask each of NVIDIA's libraries for its version


class VirtualCards:
    def __init__(self, folder: Path, card: VirtualCard, bottomless: bool = False, lean: bool = False) -> None:
        if not LIBRARY.exists():
            raise WhyoomError(f"{NO_NATIVE_PART}, so it has no virtual card. {TO_GET_THE_NATIVE_PART}")
        self.folder, self._file, known = folder, folder / "accounts", card.kind
        self._count = card.count
        head = CardFileHead(known.product.encode(), card.total, card.context, card.count, bottomless=bottomless)
        (head.major, head.minor), head.multiprocessors = known.capability, known.multiprocessors
        head.clock_mhz, head.memory_clock_mhz, head.lean = known.clock_mhz, known.memory_clock_mhz, lean
        self._file.write_bytes(bytes(head).ljust(CARD_FILE_BYTES, b"\0"))
        for name in _STANDS_IN_FOR:
            (folder / name).symlink_to(LIBRARY)

    def as_nvml(self) -> Path:
        """Points this process's copy of the library at these accounts, and returns its path."""
        ctypes.CDLL(str(LIBRARY)).whyoom_card_open(os.fsencode(self._file))
        return LIBRARY

    def environment(self, variables: dict[str, str]) -> dict[str, str]:
        variables = {**variables, **_STEERING, "WHYOOM_CARD": str(self._file), "WHYOOM_CARDS": str(self._count)}
        variables.pop("CUDA_VISIBLE_DEVICES", None)  # it was meant for the machine's real cards
        variables["LD_LIBRARY_PATH"] = ":".join(filter(None, (str(self.folder), variables.get("LD_LIBRARY_PATH"))))
        variables["LD_PRELOAD"] = ":".join(filter(None, (variables.get("LD_PRELOAD"), f"{self.folder}/libcuda.so.1")))
        return variables

    def asks_for_all_ranks(self) -> Doubt | None:
        """The reason of a rank that has come to need one of those that were left out."""
        return next((each for each in get_args(Doubt) if Path(f"{self._file}.needs-all-ranks.{each}").exists()), None)

    def left_out(self) -> LeftOut | None:
        was_any = Path(f"{self._file}{LEFT_OUT_SUFFIX}").exists()
        return LeftOut(self._count, self.asks_for_all_ranks()) if was_any else None

    def unmodelled(self) -> Unmodelled:
        head = CardFileHead.from_buffer_copy(self._file.read_bytes())
        calls = [name.value.decode(errors="replace") for name in head.unanswered if name.value]
        crash = Crash(head.crash_signal, head.crashed_in.decode(errors="replace"), bool(head.crash_is_ours))
        estimates = {name: (size, more) for name, (size, more) in zip(ESTIMATED, head.estimates, strict=True) if more}
        nccl = head.nccl[: self._count]
        return Unmodelled(
            calls, bool(head.convolved), max(nccl), head.managed, crash if crash.signal else None, estimates, nccl
        )
