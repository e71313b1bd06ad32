"""Records what each large program needs, as JAX compiles it for a GPU, whether that is real or virtual."""

from __future__ import annotations

import re
import time

from ....libraries.paths import is_users
from .. import guest
from . import hlo, temporaries

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..context import Context

LEAST_PROGRAM = 16 << 20  # of temporaries and new outputs; to read a smaller one is not worth the job's time
MOST_KINDS, MOST_FRAMES = 48, 6
MOSTLY = 0.9


def number_of(executable: Any) -> int:
    return id(executable.xla_executable)


def text_of(executable: Any) -> str:
    return str(executable.xla_executable.hlo_modules()[0].to_string())


def shard_bytes(aval: Any, sharding: Any) -> int:
    size = getattr(getattr(aval, "dtype", None), "itemsize", 0)  # a token has none
    for side in sharding.shard_shape(aval.shape) if size else ():
        size *= side
    return size


def record(context: Context, executable: Any) -> None:
    """`executable` is JAX's `UnloadedMeshExecutable`. All sizes are those on one card."""
    devices = [device for device in executable.device_list if device.process_index == device.client.process_index()]
    if not devices or devices[0].platform != "gpu":
        return
    figures = executable.xla_executable.get_compiled_memory_stats()
    if figures.temp_size_in_bytes + figures.output_size_in_bytes - figures.alias_size_in_bytes < LEAST_PROGRAM:
        return
    text, site = text_of(executable), guest.site_here()
    guest.publish_site(site)
    event = {"type": "program", "time": time.monotonic(), "id": number_of(executable), "site": site}
    event.update(
        name=re.sub(r"^jit\((.*)\)$", r"\1", executable.name), devices=[each.local_hardware_id for each in devices]
    )
    event.update(arguments=figures.argument_size_in_bytes, outputs=figures.output_size_in_bytes)
    event.update(donated=figures.alias_size_in_bytes, temporaries=figures.temp_size_in_bytes)
    event.update(replaced=_replaced(executable, hlo.aliases_in(text)), recomputes="rematted_computation" in text)
    module = hlo.Module(text)
    lives = temporaries.at_the_fullest(module)
    event.update(fullest=temporaries.size_of(lives), convolution=_largest_convolution(module))
    event["largest"] = _kinds(module, lives, context.libraries)
    context.write(event, "head" if figures.temp_size_in_bytes >= LEAST_PROGRAM else "peak")


def _replaced(executable: Any, aliases: dict[int, int]) -> dict[str, int]:
    """The bytes of each argument that is not donated, and nearly all of which has its like among the outputs."""
    names = executable.all_args_info.debug_info.arg_names if executable.all_args_info else ()
    tokens = len(executable.ordered_effects)
    outputs: dict[object, int] = {}
    for index, aval in enumerate(executable.output_avals):
        if index + tokens not in aliases and hasattr(aval, "dtype"):
            outputs[aval.shape, aval.dtype] = outputs.get((aval.shape, aval.dtype), 0) + 1
    given: dict[str, int] = {}
    matched: dict[str, int] = {}
    donated = set(aliases.values())
    inputs = zip(sorted(executable.kept_var_idx), executable.input_avals, executable.input_shardings) if names else ()
    for index, (position, aval, sharding) in enumerate(inputs):
        name, size = re.split(r"[.\[]", names[position])[0], shard_bytes(aval, sharding)
        given[name] = given.get(name, 0) + size
        if size and index + tokens not in donated and outputs.get((aval.shape, aval.dtype)):
            outputs[aval.shape, aval.dtype] -= 1
            matched[name] = matched.get(name, 0) + size
    return {name: size for name, size in matched.items() if name and size >= given[name] * MOSTLY}


def _largest_convolution(module: hlo.Module) -> int:
    most = 0
    for body in module.computations.values():
        sizes = {each.name: sum([value.size for value in each.values]) for each in body}
        for each in body:
            if each.opcode == "custom-call" and each.attribute("custom_call_target").startswith("__cudnn$conv"):
                most = max(most, sum([sizes[name] for name in (each.name, *each.operands)]))
    return most


def _stack_of(module: hlo.Module, life: temporaries.Life) -> list[hlo.Frame]:
    """An instruction that XLA has rewritten may have lost its own."""
    if life.fillers:
        return max(map(module.stack_of, life.fillers), key=len)
    inside = [each for name in life.maker.called for each in reversed(module.computations.get(name, []))]
    return next(filter(None, map(module.stack_of, (life.maker, *inside, *life.users))), [])


def _kinds(module: hlo.Module, lives: list[temporaries.Life], libraries: tuple[str, ...]) -> list[dict[str, object]]:
    """The temporaries at the fullest point, as `record.events.Temporaries`. Those of each layer count as one kind."""
    counts: dict[tuple[Any, ...], int] = {}
    for life in lives:
        stack = [frame for frame in _stack_of(module, life) if is_users(frame[0], libraries)][:MOST_FRAMES]
        count, shape = (max(1, life.value.shape[0]), life.value.shape[1:]) if life.fillers else (1, life.value.shape)
        kind = life.value.size // count, shape, life.value.dtype, life.role, tuple(stack)
        counts[kind] = counts.get(kind, 0) + count
    largest = sorted(counts, key=lambda kind: -kind[0] * counts[kind])[:MOST_KINDS]
    return [dict(zip(("size", "shape", "dtype", "role", "stack"), kind), count=counts[kind]) for kind in largest]
