"""Processes outside the job held the memory that it lacked.

Evidence: Processes outside the job held a tenth of the card or more, and enough for the request.

Cure: End them, or take another card.
"""

import re
from collections.abc import Iterator

from whyoom.base.units import GIB
from whyoom.diagnose.cause import Cause, Change, Evidence, Figures, Finding, Shows, TextEvidence
from whyoom.diagnose.evidence.balance import LARGEST_CONTEXT, LISTED_OTHERS
from whyoom.diagnose.evidence.table import jobs_on, unlisted
from whyoom.ledger.driver import LAG
from whyoom.record.messages import Certainty

LEAST_SHARE = 0.1  # of the card; a desktop takes a few per cent of any
TINY_POOL = GIB  # no card that TensorFlow supports gives less when it is idle
_OF_A_JOB = re.compile(r"i?python|pt_|ray::|torchrun|julia|R$|rsession")  # as the kernel names them
CAUSE = Cause(__name__, "environment", [Change("free-card")])


@CAUSE.given(Shows.DRIVER)
def find(evidence: Evidence) -> Iterator[Finding]:
    gpu, refused = evidence.run.ending.gpu, evidence.refused
    others = evidence.moment.ledger.get("other_processes", 0)
    if not evidence.failed or gpu is None or gpu.capacity is None or others < gpu.capacity * LEAST_SHARE:
        return
    if refused and refused.request.size > gpu.capacity - evidence.moment.total + others + refused.cached:
        return  # it would have been refused on an empty card too
    driver = gpu.driver
    pids, before = (
        driver.other_pids(evidence.moment.time + LAG),
        driver.before_launch.used if driver.before_launch else 0,
    )
    figures = Figures(pids=pids, before=before if before > others / 2 else 0, in_a_container=not driver.knows_the_job)
    certainty: Certainty = "measured" if driver.knows_the_job or before >= others else "likely"
    yield Finding(others, figures, [Change("end-the-others")], certainty=certainty)


@CAUSE.given(Shows.GPU_MESSAGE | Shows.FULL_POOL)
def in_a_message(evidence: TextEvidence) -> Iterator[Finding]:
    message, balance = evidence.message, evidence.balance
    foreign = max(0, (balance.other_processes or 0) - sum(balance.stray_contexts))
    if balance.share(foreign) >= LISTED_OTHERS:
        listed = sorted(balance.others, key=lambda each: -each[1])
        yield Finding(foreign, Figures(listed=listed), form="message", certainty="measured" if listed else "likely")
    elif message.trait == "pool" and message.speaker == "XLA" and (message.capacity or TINY_POOL) < TINY_POOL:
        yield Finding(None, form="pool", certainty="likely")
    if balance.unnamed and balance.context is None:
        yield Finding(None, form="unnamed", certainty="likely" if balance.is_much_unnamed else "possible")


@CAUSE.given(Shows.HOST_MESSAGE)
def in_the_kernels_table(evidence: TextEvidence) -> Iterator[Finding]:
    """The killer picks one process, which need not be the one that took the room."""
    tasks = evidence.context.tasks
    for name, count, size in tasks[:1]:
        has_most = size > sum(each for _, _, each in tasks) / 2
        if has_most and name != evidence.message.victim and not _OF_A_JOB.match(name):
            figures = Figures(name=name, count=count, size=size)
            yield Finding(None, figures, [Change("stop-the-other")], "host", certainty="likely")


@CAUSE.given(Shows.TABLE)
def in_a_table(evidence: TextEvidence) -> Iterator[Finding]:
    for card in sorted(evidence.table, key=lambda card: -(card.used or 0)):
        size, much = unlisted(card) or 0, (card.total or 0) * LEAST_SHARE
        large = [each for each in jobs_on(card).values() if each > max(LARGEST_CONTEXT, much)]
        if size > max(GIB, much):
            certainty = evidence.certainty_of_the_table if card.busy == 0 else "possible"
            figures = Figures(is_idle=card.busy == 0)
            yield Finding(size, figures, [Change("find-the-owner")], "unlisted", certainty=certainty, pool=card.name)
        elif len(large) > 1:
            yield Finding(None, Figures(count=len(large)), form="shared", certainty="possible", pool=card.name)
