"""Gives JAX a share of each card in one piece, whatever the job sets in its environment."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .change import Change


def apply(change: Change, jax: Any) -> None:
    client = jax._src.lib.xla_client
    own_options = client.generate_pjrt_gpu_plugin_options
    share = change.settings["percent"] / 100
    client.generate_pjrt_gpu_plugin_options = lambda: {**own_options(), "memory_fraction": share, "preallocate": True}
    change.applied()
