"""A jitted step makes a new copy of the state while the old one is still alive.

JAX's arrays never change, so a step returns new weights and a new optimizer state. Unless the old ones are donated,
both are on the card until the step ends.

Evidence: A compiled program has outputs like its arguments, which are not donated, and the job lets go of those
arguments in the statement that calls it. If it does so later, that is a finding only where the job ran out.

Cure: `donate_argnames` in `jax.jit`.
"""

from collections.abc import Iterator

from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows
from whyoom.diagnose.evidence.programs import fullest_part
from whyoom.ledger.gpu_process import GpuProcess
from whyoom.ledger.xla import donatable

CAUSE = Cause(__name__, "waste", [Change("donate")])


@CAUSE.given(Shows.DRIVER)
def find(evidence: Evidence) -> Iterator[Finding]:
    found = fullest_part(evidence)
    process, program = (found[1].process, found[1].program) if found else (None, None)
    if program is None or not isinstance(process, GpuProcess):
        return
    arguments, is_seen = donatable(process, program)
    size = sum(arguments.values())
    # XLA keeps temporaries in an output's buffer until that is written, and could not in a donated one.
    saving = min(size, size + program.temporaries - program.fullest)
    if saving > 0 and (is_seen or evidence.failed):
        yield Finding(
            saving,
            Figures(function=program.name, arguments=arguments, size=size),
            [Change("donate", tuple(arguments))],
            where=process.sites.place(program.site),
            certainty="measured" if is_seen else "likely",
        )
