"""Which of a job's optimizers counts its steps. The first does, until another has stepped twice in a row."""


class Optimizers:
    def __init__(self) -> None:
        self._counted = self._other = self._work = 0  # the first two are ids
        self._take_turns = False

    def steps_in(self, optimizer: int, work: int) -> int:
        """How many steps of the job's this one completes. `work` grows with every pass, forward or backward."""
        self._take_turns |= optimizer == self._counted and bool(self._other)
        steps = 0
        if optimizer == self._other and not self._take_turns:
            steps += 1  # that was a successor's first, as in a search or a cross-validation
        if optimizer == self._other or not self._counted:
            self._counted = optimizer
        self._other = 0 if optimizer == self._counted else optimizer
        if optimizer == self._counted and (work != self._work or not work):  # one's step may wrap another's
            self._work, steps = work, steps + 1
        return steps
