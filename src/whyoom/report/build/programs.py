"""The compiled program that was running at a GPU's peak or failure, with its largest temporaries."""

from collections.abc import Iterator

from whyoom.ledger.lines import whole_need_of
from whyoom.ledger.run import Run
from whyoom.ledger.sites import Place
from whyoom.ledger.xla import part_in
from whyoom.report.build.pools import where_of
from whyoom.report.model import Program, Temporaries

MOST_KINDS, LEAST_SHARE = 12, 0.005


def programs(run: Run) -> Iterator[Program]:
    """Of the card that needs explaining. The others run the same one, as a rule."""
    moment = run.focus
    part = part_in(whole_need_of(run, moment) or moment) if moment else None
    if moment is None or part is None or (program := part.program) is None:
        return
    largest = [
        Temporaries(
            each.size * each.count,
            each.count,
            list(each.shape),
            each.dtype,
            each.role == "saved",
            where_of(run, Place(*each.stack[0]) if each.stack else None),
        )
        for each in program.largest[:MOST_KINDS]
        if each.size * each.count >= program.total * LEAST_SHARE
    ]
    where = where_of(run, part.process.sites.place(program.site))
    yield Program(
        program.name,
        moment.pool,
        where,
        program.arguments,
        program.outputs,
        program.donated,
        program.temporaries,
        largest,
    )
