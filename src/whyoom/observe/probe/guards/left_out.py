"""Under torchrun on many virtual cards: deals the ranks out to machines, and may end all but the first and the last.

The card speaks for those that are left out (native/card/left_out.c), and PyTorch's groups must not wait for them.
"""

from __future__ import annotations

import functools
import os
import sys

from ....record.terms import CARDS_IN_A_MACHINE, LEFT_OUT_SUFFIX, MOST_IN_ONE_MACHINE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_NCCL_ID, _FIRST_IDS = bytes(128), 4  # which the first rank of a group would put in its store


def take_a_place() -> dict[str, Callable[[Any], None]]:
    """Returns the changes to make to modules, unless this rank is not to run at all."""
    variables, count = os.environ, os.environ.get("WHYOOM_CARDS")
    if "TORCHELASTIC_RUN_ID" not in variables or not count or variables.get("WORLD_SIZE") != count:
        return {}
    rank, world = int(variables["RANK"]), int(count)
    if world > MOST_IN_ONE_MACHINE and variables.get("LOCAL_WORLD_SIZE") == count:
        _move_to_its_machine(rank, world)
    if "WHYOOM_OUTER_RANKS_ONLY" not in variables:
        return {}
    if 0 < rank < world - 1:
        os.close(os.open(variables["WHYOOM_CARD"] + LEFT_OUT_SUFFIX, os.O_WRONLY | os.O_CREAT, 0o600))
        os._exit(0)
    return {"torch.distributed.distributed_c10d": lambda module: _Groups(module, rank, world).install()}


def _move_to_its_machine(rank: int, world: int) -> None:
    """PyTorch cannot start on a machine with that many cards."""
    machine, local_rank = divmod(rank, CARDS_IN_A_MACHINE)
    cards = range(rank - local_rank, min(world, rank - local_rank + CARDS_IN_A_MACHINE))
    os.environ.update(CUDA_VISIBLE_DEVICES=",".join(map(str, cards)), LOCAL_RANK=str(local_rank))
    os.environ.update(LOCAL_WORLD_SIZE=str(len(cards)), GROUP_RANK=str(machine))
    os.environ.update(GROUP_WORLD_SIZE=str((world + CARDS_IN_A_MACHINE - 1) // CARDS_IN_A_MACHINE))


class _Groups:
    def __init__(self, module: Any, rank: int, world: int) -> None:
        import ctypes

        self._module, self._rank, self._world = module, rank, world
        self._card = ctypes.CDLL("libcuda.so.1")

    def install(self) -> None:
        module = self._module
        self._card.whyoom_card_leave_out_ranks(self._world)
        self._call_first("_new_process_group_helper", self._before_a_group)
        if hasattr(module, "split_group"):
            self._call_first("split_group", self._before_a_split)
        module._get_split_source = lambda group: None  # a new group then needs no word from the ranks outside it

    def _call_first(self, name: str, before: Callable[..., None]) -> None:
        function = getattr(self._module, name)

        @functools.wraps(function)
        def prepared(*arguments: Any, **named: Any) -> Any:
            before(*arguments, **named)
            return function(*arguments, **named)

        setattr(self._module, name, prepared)

    def _before_a_group(
        self, size: int, own: int, ranks: list[int], backend: str, store: Any, *more: Any, **named: Any
    ) -> None:
        if size > 1 and set(self._module.BackendConfig(backend).get_device_backend_map().values()) != {"nccl"}:
            self._card.whyoom_card_need_all_ranks(b"backend")
        self._check(ranks or list(range(size)))
        if self._rank in ranks[1:] and len(ranks) < self._world:
            name = more[0] if more else named["group_name"]
            for device in self._module.BackendConfig(backend).get_device_backend_map():
                prefixed = sys.modules["torch._C._distributed_c10d"].PrefixStore
                for number in range(_FIRST_IDS):
                    prefixed(f"{device}/", prefixed(f"{name}/", store)).set(str(number), _NCCL_ID)

    def _before_a_split(self, parent_pg: Any = None, split_ranks: Any = None, *more: Any, **named: Any) -> None:
        members = self._module.get_process_group_ranks(parent_pg or self._module._get_default_group())
        for group in split_ranks or ():
            ranks = [members[each] for each in group]
            self._check(ranks)
            if self._rank in ranks:
                self._card.whyoom_card_expect_split(ranks.index(self._rank), len(ranks))

    def _check(self, ranks: list[int]) -> None:
        """The two that run may meet only in a group of all."""
        if 0 in ranks and self._world - 1 in ranks and ranks != list(range(self._world)):
            self._card.whyoom_card_need_all_ranks(b"groups")
