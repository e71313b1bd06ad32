"""A call of a program on the card: a small one runs on the CPU, and a large one is only booked."""

from __future__ import annotations

from ... import guest
from .. import hlo, programs
from .compiler import ForTheCard
from .driver import may_lack_support
from .internals import ArrayImpl, core, jax, numpy, physical, pxla, shards_of
from .storage import GUESSED, HOLLOW, TRUE, is_exact, is_small
from .true_values import TruePart

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from ...context import Context
    from .client import Client
    from .compiler import Compiler
    from .storage import Block, Storage

PLACEHOLDER = 0.75  # for a float; an integer or a boolean is 0


class Execution:
    def __init__(
        self,
        context: Context,
        client: Client,
        storage: Storage,
        compiler: Compiler,
        at_update: Callable[[list[Any]], None],
    ) -> None:
        self.client, self.storage, self.compiler, self.at_update = client, storage, compiler, at_update
        self.context = context

    def install(self) -> None:
        """JAX calls only its own kind of callable straight from C++, so every call comes by here."""
        build = pxla.UnloadedMeshExecutable.build_unsafe_call

        def build_call(executable: Any) -> Any:
            if isinstance(executable.xla_executable, ForTheCard):
                return Booked(self, executable)
            return Computed(self, build(executable)) if executable.backend is self.client.own else build(executable)

        pxla.UnloadedMeshExecutable.build_unsafe_call = build_call
        self.compiler.install()

    def state_of(self, value: Any) -> int:
        if not is_small(core.shaped_abstractify(value)):
            return HOLLOW
        return self.storage.state_of(physical(value)) if isinstance(physical(value), ArrayImpl) else TRUE


class Computed:
    def __init__(self, execution: Execution, call: Any) -> None:
        self._execution, self._call, self.name = execution, call, call.name

    @may_lack_support
    def __call__(self, *arguments: Any) -> Any:
        if getattr(self._execution.compiler.thread, "computes", False):
            return self._call(*arguments)
        state = TRUE if all(self._execution.state_of(each) == TRUE for each in arguments) else GUESSED
        outputs = self._call(*arguments)
        changed = [
            each._refs._buf
            for each in (*arguments, *(self._call.mut.in_mut if self._call.mut else ()))
            if isinstance(each, core.Ref)
        ]
        for array in map(physical, (*outputs, *changed)):
            if isinstance(array, ArrayImpl):
                self._move_to_the_card(array, state)
        return outputs

    def _move_to_the_card(self, array: Any, state: int) -> None:
        make, aval, sharding = self._execution.storage.make, array.aval, array.sharding
        shards = [make(aval, sharding, each.device, numpy.asarray(each), state) for each in shards_of(array)]
        array._replace_with(ArrayImpl(aval, sharding, shards, committed=array.committed, _skip_checks=True))


class Booked:
    def __init__(self, execution: Execution, executable: Any) -> None:
        self._execution, self._storage, self._executable, self.name = (
            execution,
            execution.storage,
            executable,
            executable.name,
        )
        self._place = pxla.InputsHandler(executable.input_shardings, [None] * len(executable.input_shardings))
        self._handlers = pxla.global_avals_to_results_handler(
            executable.output_avals, executable.output_shardings, executable.committed
        ).handlers
        self._temporaries = executable.xla_executable.get_compiled_memory_stats().temp_size_in_bytes
        self._aliases: dict[int, int] = {}
        if executable.xla_executable.get_compiled_memory_stats().alias_size_in_bytes:
            tokens = len(executable.ordered_effects)
            self._aliases = {
                output - tokens: given - tokens
                for output, given in hlo.aliases_in(programs.text_of(executable)).items()
            }
        self._true_parts: dict[tuple[bool, ...], TruePart | None] = {}
        self._has_run = False

    @may_lack_support
    def __call__(self, *arguments: Any) -> list[Any]:
        executable, changes = self._executable, self._executable.mut
        used = [each for position, each in enumerate(arguments) if position in executable.kept_var_idx]
        used += changes.in_mut if changes else []
        inputs = self._place(used)
        if not self._has_run:
            self._has_run = True
            self._announce(used)
        values = self._true_values(arguments)
        outputs = [self._output(position, values.get(position), inputs) for position in range(len(self._handlers))]
        self._use_temporaries()
        for given in self._aliases.values():
            physical(inputs[given]).delete()
            if isinstance(physical(used[given]), ArrayImpl):
                physical(used[given]).delete()
        if changes is None:
            return outputs
        for position, output in zip(changes.out_mut, outputs):
            if position is not None:
                used[position]._refs._buf._replace_with(output)
        return [output for position, output in zip(changes.out_mut, outputs) if position is None]

    def _announce(self, used: list[Any]) -> None:
        """The job may not survive this call, and only its result would show which arrays are the model's state."""
        kinds = {(aval.shape, aval.dtype) for aval in self._executable.output_avals if getattr(aval, "shape", ())}
        self._execution.at_update(
            [each for each in used if isinstance(each, ArrayImpl) and (each.shape, each.dtype) in kinds]
        )

    def _use_temporaries(self) -> None:
        blocks: list[Block | None] = []
        try:
            for device in self._executable.device_list:
                blocks.append(
                    self._storage.take(device.id, self._temporaries, program=programs.number_of(self._executable))
                )
        finally:
            for block in blocks:
                self._storage.give_back(block)

    def _output(self, position: int, value: Any, inputs: list[Any]) -> Any:
        aval, sharding = self._executable.output_avals[position], self._executable.output_shardings[position]
        if not hasattr(aval, "dtype"):
            return core.get_token()
        if jax.dtypes.issubdtype(aval.dtype, jax.dtypes.extended):
            aval, sharding = core.physical_aval(aval), jax._src.sharding_impls.physical_sharding(aval, sharding)
        if aval.dtype == jax.dtypes.float0:
            aval = aval.update(dtype=numpy.dtype(bool))
        whole = None if value is None else numpy.asarray(physical(value))
        if whole is None and is_small(aval):
            whole = numpy.broadcast_to(0 if is_exact(aval) else PLACEHOLDER, aval.shape)
        donors = shards_of(physical(inputs[self._aliases[position]])) if position in self._aliases else []
        shards = []
        for number, (device, index) in enumerate(sharding.devices_indices_map(aval.shape).items()):
            donor = self._storage.find(donors[number]) if donors else None
            block = donor.block if donor else None
            if donor:
                donor.block = None
            part = None if whole is None else whole[index]
            shards.append(self._storage.make(aval, sharding, device, part, GUESSED if value is None else TRUE, block))
        return self._handlers[position](shards)

    def _true_values(self, arguments: tuple[Any, ...]) -> dict[int, Any]:
        """An integer counts even if it is in doubt, since it may be a counter that was kept beside a placeholder."""
        program = self._executable.xla_executable.jaxpr
        if self._executable.mut or not any(map(is_small, program.out_avals)):
            return {}
        arguments = (*program.consts, *arguments[len(arguments) - len(program.in_avals) :])
        exact = [is_exact(core.shaped_abstractify(each)) for each in arguments]
        states = map(self._execution.state_of, arguments)
        is_known = tuple([state == TRUE or (state == GUESSED and counts) for state, counts in zip(states, exact)])
        thread = self._execution.compiler.thread
        thread.computes = True
        try:
            if is_known not in self._true_parts:
                self._true_parts[is_known] = TruePart(program, is_known)
            part = self._true_parts[is_known]
            return part(arguments) if part else {}
        except Exception:  # not every operation can be split or run on the CPU, and then all outputs are placeholders
            text = f"Counters and keys that `{self.name}` returns are placeholders."
            guest.quietly(self._execution.context.notice, text)
            self._true_parts[is_known] = None
            return {}
        finally:
            thread.computes = False
