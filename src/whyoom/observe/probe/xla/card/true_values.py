"""The part of a large program that needs small, true arrays alone: a step's counter, or the next random key."""

from __future__ import annotations

from math import prod

from .internals import core, jax, partial_eval
from .storage import is_exact, is_small

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MOST_BYTES = 64 << 20  # of any one value that is computed on the way
MOST_TRIED_ALONE = 32


def _inner(program: Any) -> Any:
    """Before JAX 0.11, a program with constants wraps one without."""
    return getattr(program, "jaxpr", program)


def largest_value(jaxpr: Any) -> int:
    """In bytes, among those that it makes or holds."""
    jaxpr = _inner(jaxpr)
    variables = [*jaxpr.constvars, *(variable for equation in jaxpr.eqns for variable in equation.outvars)]
    avals = [variable.aval for variable in variables if hasattr(variable.aval, "dtype")]
    inner = [each for equation in jaxpr.eqns for each in core.jaxprs_in_params(equation.params)]
    return max([0, *(prod(aval.shape) * aval.dtype.itemsize for aval in avals), *map(largest_value, inner)])


class TruePart:
    def __init__(self, program: Any, is_known: tuple[bool, ...]) -> None:
        """`is_known` says so of each array that it closes over, and then of each argument."""
        program = partial_eval.convert_constvars_jaxpr(_inner(program))
        program = program if hasattr(program, "consts") else core.ClosedJaxpr(program, ())
        self.outputs: list[int] = []  # the program's that it gives
        known, _, is_unknown, _ = partial_eval.partial_eval_jaxpr_nounits(
            program, [not each for each in is_known], False
        )
        positions = [position for position, unknown in enumerate(is_unknown) if not unknown]
        with_results = [each for each in _inner(known).eqns if each.outvars]  # the others print, or call the job back
        self._known = _inner(known).replace(eqns=with_results)
        wanted = self._affordable([index for index in range(len(positions)) if is_small(known.out_avals[index])])
        part, is_used = self._giving(wanted)
        arguments = [position for position, each in enumerate(is_known) if each]
        self._arguments = [position for position, used in zip(arguments, is_used) if used]
        self.outputs = [positions[index] for index in wanted]
        self._function = jax.jit(lambda *values: core.eval_jaxpr(part, known.consts, *values))

    def __call__(self, arguments: tuple[Any, ...]) -> dict[int, Any]:
        values = self._function(*[arguments[position] for position in self._arguments]) if self.outputs else []
        return dict(zip(self.outputs, values))

    def _giving(self, outputs: list[int]) -> tuple[Any, list[bool]]:
        wanted = set(outputs)
        part, is_used = partial_eval.dce_jaxpr(
            self._known, [index in wanted for index in range(len(self._known.outvars))]
        )
        return part, is_used

    def _is_affordable(self, outputs: list[int]) -> bool:
        return largest_value(self._giving(outputs)[0]) <= MOST_BYTES

    def _affordable(self, outputs: list[int]) -> list[int]:
        """Integers matter most, since they decide shapes and branches."""
        if self._is_affordable(outputs):
            return outputs
        exact = [each for each in outputs if is_exact(self._known.outvars[each].aval)]
        return (
            exact
            if self._is_affordable(exact)
            else [each for each in exact[:MOST_TRIED_ALONE] if self._is_affordable([each])]
        )
