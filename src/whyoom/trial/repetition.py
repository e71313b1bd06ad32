"""Notices that a trial has nothing more to show: each process on its cards says so, and the whole tree agrees."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

from whyoom.ledger.trend import LEAST_IN_SAMPLES
from whyoom.record.events import CardUsage, Sample
from whyoom.record.terms import REPEATS_SUFFIX

LEAST_SAMPLES, MOST_SAMPLES = 6, 10_000


class Repetition:
    def __init__(self, folder: Path, seconds: float) -> None:
        """The probes keep their files in `folder`, and the trial has that many `seconds` in all."""
        self._folder, self._seconds = folder, seconds
        self._host: deque[tuple[float, int]] = deque(maxlen=MOST_SAMPLES)
        self._most_used: dict[str, int] = {}
        self._cards_grew_at = 0.0

    def is_reached(self, sample: Sample, cards: Sequence[CardUsage]) -> bool:
        self._host.append((sample.time, sample.total - sample.files))
        for card in cards:
            if card.used > self._most_used.get(card.uuid, 0):  # as an allocator's cache may, while all else repeats
                self._most_used[card.uuid], self._cards_grew_at = card.used, sample.time
        try:
            files = {self._folder / f"{pid}{REPEATS_SUFFIX}" for card in cards for pid in card.own}
            since = max(float(file.read_text()) for file in files)
        except (OSError, ValueError):
            return False
        return self._cards_grew_at < since and self._is_level(since)

    def _is_level(self, since: float) -> bool:
        """A loader's workers may leak too, where no probe sees it."""
        points = [point for point in self._host if point[0] >= since]
        if len(points) < LEAST_SAMPLES:
            return False
        early, late = points[: len(points) // 3], points[-(len(points) // 3) :]
        rise = min(size for _, size in late) - min(size for _, size in early)
        return rise * self._seconds < LEAST_IN_SAMPLES * (late[0][0] - early[0][0])
