"""Whether the job lets go of the state that it gives a step. Only then could it have donated that."""

from __future__ import annotations

import sys

from .. import guest

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..context import Context

MOST_SITES = 16
_CHECKED_AT = 3  # the first call's arguments often stay behind, under the names that they were made with


class Undonated:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._calls: dict[int, int] = {}
        self._given: dict[int, list[tuple[Any, object, int]]] = {}  # by site: weak references, kinds and sizes
        self._ends: dict[int, int] = {}  # by a weak reference's id: the site at which its array went
        self._at_its_end = sys.modules["functools"].partial(guest.quietly, self._note_end)

    def at_call(self, site: int, given: list[Any]) -> None:
        if site not in self._calls and len(self._calls) == MOST_SITES:
            return
        calls = self._calls[site] = self._calls.get(site, 0) + 1
        if calls == _CHECKED_AT - 1:
            weak = sys.modules["weakref"].ref
            self._given[site] = [(weak(each, self._at_its_end), _kind(each), _shard_bytes(each)) for each in given]
        elif calls == _CHECKED_AT:
            sizes: dict[int, int] = {}
            for reference, _, size in self._given.pop(site, []):
                if reference() is None:
                    end = self._ends.pop(id(reference), 0)
                    sizes[end] = sizes.get(end, 0) + size
            for each in (site, *sizes):
                guest.publish_site(each)
            self._context.write({"type": "dropped", "site": site, "ends": list(sizes.items())}, "head")

    def _note_end(self, reference: object) -> None:
        self._ends[id(reference)] = guest.site_here()

    def at_step(self, site: int, state: list[Any]) -> None:
        """Only what the step has made anew counts, and was not donated."""
        if site in self._given:
            kinds = set(map(_kind, state))
            alive = [each for each in self._given[site] if each[0]() is not None and not each[0]().is_deleted()]
            self._given[site] = [each for each in alive if each[1] in kinds]


def _kind(array: Any) -> object:
    return array.shape, array.dtype


def _shard_bytes(array: Any) -> int:
    return int(sys.modules["math"].prod(array.sharding.shard_shape(array.shape)) * array.dtype.itemsize)
