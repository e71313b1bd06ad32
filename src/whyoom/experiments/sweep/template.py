"""The job with `{name}` still in it: what each cell runs, and which of its values may be shown."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from whyoom.base.errors import WhyoomError
from whyoom.base.redaction import printable, secrets_in
from whyoom.base.redaction.names import HIDDEN
from whyoom.experiments.sweep.grid import Axis, Values, fill, names_in

_BATCH = re.compile(r"(?<![a-z])(b|m?bsz?|(micro|mini)?batch(size)?)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Template:
    axes: Sequence[Axis]
    command: list[str]
    environment: dict[str, str]  # what is set on top of the inherited one

    @classmethod
    def of(cls, axes: Sequence[Axis], command: list[str], assignments: list[str], options: list[str]) -> "Template":
        """`options` are the values of whyoom's own options, in which a name may stand too."""
        names = {axis.name for axis in axes}
        environment = {variable: value for variable, value in os.environ.items() if names & names_in([value])}
        for assignment in assignments:
            variable, equals, value = assignment.partition("=")
            if not variable or not equals:
                raise WhyoomError("--env takes NAME=VALUE, as in --env BATCH={batch}")
            environment[variable] = value
        used = names_in([*command, *environment.values(), *options])
        if unused := next((axis.name for axis in axes if axis.name not in used), None):
            raise WhyoomError(f"{{{unused}}} is used nowhere; put it in the command, in --env or in --gpu")
        return cls(axes, command, environment)

    def command_for(self, values: Values) -> list[str]:
        return [fill(word, values) for word in self.command]

    def environment_for(self, values: Values) -> dict[str, str]:
        return {variable: fill(value, values) for variable, value in self.environment.items()}

    def secrets_for(self, values: Values) -> list[str]:
        """Told by their form, or by the option, variable or name that they are given to."""
        assigned = [f"{name}={value}" for name, value in (*values.items(), *self.environment_for(values).items())]
        return [*secrets_in(self.command_for(values)), *secrets_in(assigned)]

    def shown(self, values: Values) -> Values:
        """A value that is a secret is told from its fellows by its number."""
        return {
            axis.name: f"{HIDDEN}{axis.position(values[axis.name]) + 1}"
            if self._is_secret(axis.name, values[axis.name])
            else printable(values[axis.name])
            for axis in self.axes
            if axis.name in values
        }

    def _is_secret(self, name: str, value: str) -> bool:
        regardless = self.secrets_for({})
        return any(secret not in regardless for secret in self.secrets_for({name: value}))

    @property
    def batch(self) -> str | None:
        """The name that counts samples, by its own spelling or by that of the option or variable that takes it."""
        words = [*self.command, *(f"{variable}={value}" for variable, value in self.environment.items())]
        takers = {
            name: word.partition("{")[0] or before
            for before, word in zip(["", *words], words, strict=False)
            for name in names_in([word])
        }
        numeric = [axis.name for axis in self.axes if axis.is_numeric]
        by_name = (name for name in numeric if _BATCH.search(name))
        by_taker = (name for name in numeric if re.fullmatch(r"[\w.+-]*batch[\w-]*=?", takers.get(name, ""), re.I))
        return next(by_name, None) or next(by_taker, None)
