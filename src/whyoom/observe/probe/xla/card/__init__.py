"""JAX on a virtual card.

XLA's plugin holds a CUDA runtime of its own, which cannot start without a GPU. But it can compile for one. So a second
client for the CPU poses as the GPU's. Each large program is compiled for the card and never run: its outputs and
temporaries are booked in a model of XLA's allocator. Programs on small arrays do run, so counters and keys stay true.
"""

from __future__ import annotations

import sys

from .client import Client
from .compiler import Compiler
from .execution import Execution
from .reading import follow_reads
from .storage import Storage
from .transfers import Transfers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ...context import Context
    from ...steps.progress import Progress


def install(
    context: Context, progress: Progress, at_refusal: Callable[[], None], at_update: Callable[[list[Any]], None]
) -> Storage:
    """`at_update` is given the arrays that a program is about to replace."""
    client = Client(context, sys.modules["jax"].__version__)
    storage = Storage(client, at_refusal)
    client.settle = storage.settle
    Transfers(client, storage).install()
    Execution(context, client, storage, Compiler(client, storage), at_update).install()
    follow_reads(context, progress, storage)
    client.install()
    return storage
