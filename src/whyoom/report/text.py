"""Makes the report's model from a log, a paste or a reading of nvidia-smi."""

import shlex
from collections.abc import Iterator

from whyoom import triage
from whyoom.errors import WhyoomError
from whyoom.importers.text import Text
from whyoom.importers.text.context import Context
from whyoom.importers.text.paste import Paste
from whyoom.importers.text.smi import Card
from whyoom.importers.text.verdict import Verdict, choose
from whyoom.record.signs import Sign
from whyoom.report.model import Failure, Finding, Frame, Holder, Outcome, Pool, Reading, Report, Where
from whyoom.report.said import shortage, summarise
from whyoom.triage import cards
from whyoom.triage.balance import Balance
from whyoom.triage.lead import Lead

MOST_QUOTED, MOST_TENANTS = 160, 12
_FIGURES = ("requested_bytes", "free_bytes", "allocated_bytes", "cached_bytes")


def build(text: Text) -> Report:
    verdict = choose(text.paste, text.signs)
    sign, context = verdict.sign, Context(text.paste, verdict.sign)
    if sign is None and not text.cards and not context.is_a_log:
        raise WhyoomError(f"{text.name} is text, but was not recognised as an error, a training log or nvidia-smi's")
    place = context.place
    where = Where(place.file, place.line, place.source) if place else None
    pools, reading, failed = list(map(_pool_of_a_card, text.cards)), _reading(text, verdict, where), None
    reading.frames = [
        Frame(Where(each.file, each.line, each.source), each.function, each.is_users) for each in context.telling_frames
    ]
    if sign and verdict.ran_out_of:
        balance = Balance(sign)
        leads, failed = triage.of_a_failure(balance, context, text.cards), failure(sign, where)
        reading.ruled_out, reading.contradictions = triage.ruled_out(balance, context), [*balance.contradictions()]
        shown = next((pool for pool in pools if pool.name == sign.pool_name), None)
        first = shown if shown and balance.used is None else _pool_of_a_sign(balance)
        pools = [first, *(pool for pool in pools if pool is not shown)]
    else:
        leads = triage.of_a_table(text.cards, context)
    if not triage.settled(leads):
        reading.next_command = _next_command(verdict, context, text.cards)
    outcome = Outcome(
        status="out_of_memory" if failed else "failed" if sign and sign.weight != "warning" else "unknown",
        exit_code=None,
        signal=None,
        ran_out_of=verdict.ran_out_of,
        certainty=sign.certainty if sign else "possible",
        failure=failed,
        steps=None,
        seconds=None,
        summary=summarise(verdict, context, text.cards),
    )
    found = findings(leads, sign, where)
    notes = list(_notes(text, verdict))
    return Report(1, None, None, outcome, pools, found, list(_holders(text.cards)), notes, reading=reading)


def supplement(report: Report, sign: Sign) -> None:
    """Adds what the job said to the report of its run, where that has nothing measured."""
    outcome, balance, said = report.outcome, Balance(sign), failure(sign, None)
    if outcome.failure is None:
        return
    if sign.pool == "gpu" and not any(pool.name == outcome.failure.pool for pool in report.pools):
        outcome.failure = said
        report.pools.append(_pool_of_a_sign(balance))
    for name in _FIGURES if sign.pool == "gpu" else _FIGURES[:1]:
        if getattr(outcome.failure, name) is None:
            setattr(outcome.failure, name, getattr(said, name))
    if outcome.steps is None and report.prediction is None:
        outcome.summary = shortage(sign, "")
    pool = outcome.failure.pool
    if not any(finding.pool == pool for finding in report.findings):
        leads = triage.of_a_failure(balance, Context(Paste([]), sign), [])
        claims = [lead._replace(pool=pool) for lead in leads if lead.certainty != "possible"]
        report.findings[:0] = findings(claims, sign, None)
    report.notes.insert(0, "Part of this is the job's own word, from its stderr.")


def failure(sign: Sign, where: Where | None) -> Failure:
    balance, of_the_request = Balance(sign), sign.trait != "program"
    return Failure(
        pool=sign.pool_name,
        requested_bytes=sign.requested,
        capacity_bytes=sign.capacity,
        free_bytes=sign.free,
        allocated_bytes=sign.allocated,
        cached_bytes=balance.cached,
        ledger=balance.ledger or None,
        where=where,
        requested_shape=list(sign.shape) if sign.shape and of_the_request else None,
        requested_dtype=sign.dtype if of_the_request else None,
        largest_free_block_bytes=sign.largest_free,
    )


def findings(leads: list[Lead], sign: Sign | None, where: Where | None) -> list[Finding]:
    """The line that failed is the line to change only when its own request is the trouble."""
    return [
        Finding(
            lead.cause,
            lead.kind,
            lead.certainty,
            lead.pool or (sign.pool_name if sign else "host"),
            lead.bytes,
            where if lead.cause == "giant-tensor" else None,
            None,
            None,
            lead.summary,
            list(lead.evidence),
            lead.fix,
        )
        for lead in leads
    ]


def _reading(text: Text, verdict: Verdict, where: Where | None) -> Reading:
    if (sign := verdict.sign) is None:
        return Reading()
    lines = [line.text for line in text.paste.lines if line.number == sign.line]
    quote = max(lines, key=len, default="")  # a progress bar may share its line
    return Reading(
        line=sign.line if text.paste.numbered else None,
        quote=quote if len(quote) <= MOST_QUOTED else quote[: MOST_QUOTED + 1].rpartition(" ")[0] + " …",
        where=where,
        rank=sign.rank,
        echoes=verdict.echoes,
        advice=sign.advice or None,
    )


def _pool_of_a_sign(balance: Balance) -> Pool:
    sign = balance.sign
    allocated, reserved = (sign.allocated, balance.reserved) if sign.pool == "gpu" else (None, None)
    reserved = reserved if balance.cached is not None else None
    return Pool(sign.pool_name, None, sign.capacity, balance.used, allocated, reserved, balance.ledger)


def _pool_of_a_card(card: Card) -> Pool:
    return Pool(card.name, None, card.total, card.used, None, None, cards.ledger(card), card=card.product)


def _holders(table: list[Card]) -> Iterator[Holder]:
    for card in table:
        for tenant in sorted(card.tenants or (), key=lambda tenant: -(tenant.size or 0))[:MOST_TENANTS]:
            if tenant.size:
                owner = "unexplained" if tenant.computes else "other_processes"
                yield Holder(None, f"{tenant.name} (pid {tenant.pid})", owner, card.name, tenant.size, None)


def _next_command(verdict: Verdict, context: Context, table: list[Card]) -> str | None:
    sign = verdict.sign
    if (sign and not sign.pool and sign.meaning) or (sign is None and table and not any(card.used for card in table)):
        return None
    script = context.script
    return f"whyoom run {shlex.quote('./' * script.startswith('-') + script)}" if script else "whyoom run -- COMMAND"


def _notes(text: Text, verdict: Verdict) -> Iterator[str]:
    def at(sign: Sign) -> str:
        return f" at line {sign.line:,}" * text.paste.numbered

    if sign := verdict.overruled:
        yield f"The message{at(sign)} sounds like a lack of memory, but follows from this error."
    if sign := verdict.outlived:
        yield f"Memory had run out before{at(sign)}, and training went on after that."
    if verdict.went_on:
        yield "Training goes on after this message, so the job may have survived it."
    if any(tenant.size is None for card in text.cards for tenant in card.tenants or ()):
        yield "The processes' sizes are N/A, as they always are under Windows and WSL. That does not mean zero."
    if text.cards and verdict.ran_out_of:
        yield "The nvidia-smi table may be of another moment than the failure."
