"""Makes the report's model from a log, a paste or a reading of nvidia-smi."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from whyoom.base.errors import WhyoomError
from whyoom.diagnose import engine
from whyoom.diagnose import finding as diagnosed
from whyoom.diagnose.evidence import table
from whyoom.diagnose.evidence.balance import Balance
from whyoom.diagnose.evidence.text import TextEvidence
from whyoom.diagnose.suspects import ruled_out
from whyoom.importers.text import Text
from whyoom.importers.text.context import Context
from whyoom.importers.text.paste import Paste
from whyoom.importers.text.smi import Card
from whyoom.importers.text.verdict import Verdict, choose
from whyoom.record.messages import Message
from whyoom.report.build.text_summary import shortage, summarise
from whyoom.report.model import Failure, Finding, Frame, Holder, Outcome, Pool, Reading, Report, Where
from whyoom.report.wording import phrase, worded

MOST_QUOTED, MOST_PROCESSES = 160, 12
_FIGURES = ("requested_bytes", "free_bytes", "allocated_bytes", "cached_bytes")


def build(text: Text) -> Report:
    verdict = choose(text.paste, text.messages)
    message, context = verdict.message, Context(text.paste, verdict.message)
    if message is None and not text.cards and not context.is_a_log:
        raise WhyoomError(f"{text.name} is text, but was not recognised as an error, a training log or nvidia-smi's")
    place = context.place
    where = Where(place.file, place.line, place.source) if place else None
    pools, reading, failed = list(map(_pool_of_a_card, text.cards)), _reading(text, verdict, where), None
    reading.frames = [
        Frame(Where(each.file, each.line, each.source), each.function, each.is_users) for each in context.telling_frames
    ]
    evidence = TextEvidence(message if message and verdict.ran_out_of else Message("", "warning"), context, text.cards)
    found = engine.of_a_text(evidence)
    if message and verdict.ran_out_of:
        balance, failed = evidence.balance, failure(message, where)
        reading.ruled_out = [phrase(name, **vars(figures), message=message) for name, figures in ruled_out(evidence)]
        reading.contradictions = [phrase(name, message=message, balance=balance) for name in balance.contradictions()]
        shown = next((pool for pool in pools if pool.name == message.pool_name), None)
        first = shown if shown and balance.used is None else _pool_of_a_message(balance)
        pools = [first, *(pool for pool in pools if pool is not shown)]
    if not engine.is_settled(found):
        reading.next_command = _next_command(verdict, context, text.cards)
    outcome = Outcome(
        status="out_of_memory" if failed else "failed" if message and message.weight != "warning" else "unknown",
        exit_code=None,
        signal=None,
        ran_out_of=verdict.ran_out_of,
        certainty=message.certainty if message else "possible",
        failure=failed,
        steps=None,
        seconds=None,
        summary=summarise(verdict, context, text.cards),
    )
    findings = _worded(found, evidence, evidence.message.pool_name, where)
    notes = list(_notes(text, verdict))
    return Report(1, None, None, outcome, pools, findings, list(_holders(text.cards)), notes, reading=reading)


def supplement(report: Report, message: Message) -> None:
    """Adds what the job said to the report of its run, where that has nothing measured."""
    outcome, balance, said = report.outcome, Balance(message), failure(message, None)
    if outcome.failure is None:
        return
    if message.pool == "gpu" and not any(pool.name == outcome.failure.pool for pool in report.pools):
        outcome.failure = said
        report.pools.append(_pool_of_a_message(balance))
    for name in _FIGURES if message.pool == "gpu" else _FIGURES[:1]:
        if getattr(outcome.failure, name) is None:
            setattr(outcome.failure, name, getattr(said, name))
    if outcome.steps is None and report.prediction is None:
        outcome.summary = shortage(message, "")
    pool = outcome.failure.pool
    if not any(finding.pool == pool for finding in report.findings):
        evidence = TextEvidence(message, Context(Paste([]), message), [])
        claims = [each for each in engine.of_a_text(evidence) if each.certainty != "possible"]
        report.findings[:0] = _worded(claims, evidence, pool, None)
    report.notes.insert(0, "Part of this is the job's own word, from its stderr.")


def failure(message: Message, where: Where | None) -> Failure:
    balance, of_the_request = Balance(message), message.trait != "program"
    return Failure(
        pool=message.pool_name,
        requested_bytes=message.requested,
        capacity_bytes=message.capacity,
        free_bytes=message.free,
        allocated_bytes=message.allocated,
        cached_bytes=balance.cached,
        ledger=balance.ledger or None,
        where=where,
        requested_shape=list(message.shape) if message.shape and of_the_request else None,
        requested_dtype=message.dtype if of_the_request else None,
        largest_free_block_bytes=message.largest_free,
    )


def _worded(found: list[diagnosed.Finding], evidence: TextEvidence, pool: str, where: Where | None) -> list[Finding]:
    context = {"message": evidence.message, "balance": evidence.balance}
    return [
        worded(replace(each, pool=each.pool or pool), where if each.where else None, [], **context) for each in found
    ]


def _reading(text: Text, verdict: Verdict, where: Where | None) -> Reading:
    if (message := verdict.message) is None:
        return Reading()
    lines = [line.text for line in text.paste.lines if line.number == message.line]
    quote = max(lines, key=len, default="")  # a progress bar may share its line
    return Reading(
        line=message.line if text.paste.numbered else None,
        quote=quote if len(quote) <= MOST_QUOTED else quote[: MOST_QUOTED + 1].rpartition(" ")[0] + " …",
        where=where,
        rank=message.rank,
        echoes=verdict.echoes,
        advice=message.advice or None,
    )


def _pool_of_a_message(balance: Balance) -> Pool:
    message = balance.message
    allocated, reserved = (message.allocated, balance.reserved) if message.pool == "gpu" else (None, None)
    reserved = reserved if balance.cached is not None else None
    return Pool(message.pool_name, None, message.capacity, balance.used, allocated, reserved, balance.ledger)


def _pool_of_a_card(card: Card) -> Pool:
    return Pool(card.name, None, card.total, card.used, None, None, table.ledger(card), card=card.product)


def _holders(cards: list[Card]) -> Iterator[Holder]:
    for card in cards:
        for process in sorted(card.processes or (), key=lambda process: -(process.size or 0))[:MOST_PROCESSES]:
            if process.size:
                owner = "unexplained" if process.computes else "other_processes"
                yield Holder(None, f"{process.name} (pid {process.pid})", owner, card.name, process.size, None)


def _next_command(verdict: Verdict, context: Context, cards: list[Card]) -> str | None:
    message = verdict.message
    if (message and not message.pool and message.meaning) or (
        message is None and cards and not any(card.used for card in cards)
    ):
        return None
    script = context.script
    if script is None:
        return "whyoom run -- COMMAND"
    return shlex.join(["whyoom", "run", f"./{script}" if script.startswith("-") else script])


def _notes(text: Text, verdict: Verdict) -> Iterator[str]:
    def at(message: Message) -> str:
        return f" at line {message.line:,}" if text.paste.numbered else ""

    if message := verdict.overruled:
        yield f"The message{at(message)} sounds like a lack of memory, but follows from this error."
    if message := verdict.outlived:
        yield f"Memory had run out before{at(message)}, and training went on after that."
    if verdict.went_on:
        yield "Training goes on after this message, so the job may have survived it."
    if any(process.size is None for card in text.cards for process in card.processes or ()):
        yield "The processes' sizes are N/A, as they always are under Windows and WSL. That does not mean zero."
    if text.cards and verdict.ran_out_of:
        yield "The nvidia-smi table may be of another moment than the failure."
