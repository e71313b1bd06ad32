"""Keeps a share of an optimizer's state on the host. Each part visits the card for its own update."""

from __future__ import annotations

from ....record.terms import LEAST_OFFLOADED
from ..internals import updates
from ..internals.pytorch import on_the_host_like, torch
from . import optimizers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .change import Change


def apply(change: Change) -> None:
    optimizers.keep_state(change, lambda optimizer: _OnTheHost(optimizer, change.settings["percent"]))


class _OnTheHost(optimizers.Keeper):
    def __init__(self, optimizer: Any, percent: int) -> None:
        trained = [parameter for parameter in updates.parameters_of(optimizer) if parameter.requires_grad]
        left = sum([parameter.nbytes for parameter in trained]) * percent / 100
        self._kept: set[int] = set()
        for parameter in sorted(trained, key=lambda parameter: -parameter.nbytes):
            if left > 0 and (parameter.nbytes >= LEAST_OFFLOADED or not self._kept):
                self._kept.add(id(parameter))
                left -= parameter.nbytes
        self._devices = {parameter.device for parameter in trained if parameter.is_cuda}
        self._away: dict[str, Any] = {}  # of the parameter that is being updated

    def keeps(self, parameter: Any) -> bool:
        return id(parameter) in self._kept

    def fetch(self, optimizer: Any, parameter: Any) -> None:
        state = updates.state_of(optimizer, parameter)
        self._away = {key: value for key, value in state.items() if not value.is_cuda}
        for key, value in self._away.items():
            optimizer.state[parameter][key] = value.to(parameter.device, non_blocking=True, copy=True)

    def put_away(self, optimizer: Any, parameter: Any) -> None:
        for key, value in updates.state_of(optimizer, parameter).items():
            place = self._away[key] if key in self._away else on_the_host_like(value)
            optimizer.state[parameter][key] = place.copy_(value, non_blocking=True)
        self._away = {}

    def finish(self) -> None:
        for device in self._devices:  # the job may save the state next
            torch.cuda.synchronize(device)
