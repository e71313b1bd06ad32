"""What NVML said of one card over time: how much was the job's, and how much other processes'."""

from bisect import bisect_right
from collections.abc import Iterator

from whyoom.base.units import MIB
from whyoom.record.events import CardSample, CardUsage

LAG = 0.25  # a change may show only in a sample this much later
MOST_OF_NOBODY = 64 * MIB  # the driver uses a little on a card without charging it to any process


class Driver:
    def __init__(self, uuid: str, samples: list[CardSample]) -> None:
        seen = [(sample.time, card) for sample in samples for card in sample.cards if card.uuid == uuid]
        self.times, self._cards = [time for time, _ in seen], [card for _, card in seen]
        self.before_launch = self._cards[0] if seen else None
        # In a container NVML gives the host's pids, and with some drivers N/A for every process.
        self.knows_the_job = any(self._own(card) for card in self._cards)

    @property
    def used(self) -> list[tuple[float, int]]:
        """Over time, by all processes."""
        return [(time, card.used) for time, card in zip(self.times, self._cards, strict=True)]

    def _own(self, card: CardUsage) -> dict[int, int]:
        strangers = self._cards[0].others  # a host's pid may happen to equal one of the job's
        return {pid: used for pid, used in card.own.items() if used and pid not in strangers}

    def _index(self, time: float) -> int:
        return max(0, bisect_right(self.times, time) - 1)

    def own(self, time: float) -> dict[int, int]:
        return self._own(self._cards[self._index(time)]) if self._cards else {}

    def others(self, time: float) -> int:
        if self.before_launch is None:
            return 0
        index = self._index(time)
        card = self._cards[index]
        if not self.knows_the_job:
            earlier = self.before_launch.others
            gone = sum((used or 0) - (card.others.get(pid) or 0) for pid, used in earlier.items())
            return max(0, self.before_launch.used - gone) if earlier else self._unless_slight(self.before_launch.used)
        # Processes in other containers are not listed. But the job's own changes can tear one sample.
        unlisted = min(map(self._unlisted, self._cards[max(0, index - 1) : index + 2]))
        return sum(filter(None, card.others.values())) + self._unless_slight(unlisted)

    def other_pids(self, time: float) -> list[int]:
        if self.before_launch is None:
            return []
        listed = self._cards[self._index(time)].others
        return [pid for pid in listed if self.knows_the_job or pid in self.before_launch.others]

    def usage(self, pid: int) -> Iterator[tuple[float, int]]:
        """That process's over time or, where NVML does not tell them apart, the whole job's."""
        for time, card in list(zip(self.times, self._cards, strict=True))[1:]:
            used = self._own(card).get(pid, 0) if self.knows_the_job else card.used - self.others(time)
            if used > 0:
                yield time, used

    def _unlisted(self, card: CardUsage) -> int:
        return card.used - sum(self._own(card).values()) - sum(filter(None, card.others.values()))

    @staticmethod
    def _unless_slight(size: int) -> int:
        return size if size > MOST_OF_NOBODY else 0
