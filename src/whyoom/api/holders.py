"""`whyoom.why`."""

from typing import TYPE_CHECKING

from whyoom.api import guest
from whyoom.api.answer import describe
from whyoom.base.errors import WhyoomError

if TYPE_CHECKING:
    from whyoom.observe.probe.looks.holders import Search


class _Answer(str):
    """It reads the same whether it is printed or is a cell's result."""

    def __repr__(self) -> str:
        return str(self)


def why(array: object, /) -> str:
    """Says what keeps an array's memory alive: each chain of references, and how to let go.

    It needs no recording, runs none of your code and keeps nothing. Raises `WhyoomError` for what is no array.
    """
    visit, searching = guest.module("visit"), guest.module("looks.holders")
    searches: list[Search] = []
    with guest.lock:
        probe = guest.running()
        is_own = probe is None
        try:
            probe = probe or visit.arrive(None)
            visit.surely(lambda: searches.append(searching.Search(probe.scene, array)))
        except RuntimeError as error:
            raise WhyoomError(f"cannot see into this Python: {error}") from None
        finally:
            if is_own:
                visit.leave()
    if not searches:
        raise WhyoomError("the search failed, through a fault of whyoom's own")
    if not searches[0].is_array:
        raise WhyoomError(f"why() takes a tensor or an array, and not {type.__dict__['__name__'].__get__(type(array))}")
    return _Answer(describe(searches[0]))
