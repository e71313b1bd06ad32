"""Says what a text reports, in a sentence or two."""

from whyoom.base.units import counted, format_size
from whyoom.importers.text.context import Context, Doing
from whyoom.importers.text.smi import Card
from whyoom.importers.text.verdict import Verdict
from whyoom.record.messages import Message

HALF = 0.5
_VERBS = {"measured": "Ran out of", "likely": "Probably ran out of", "possible": "May have run out of"}
# Those that are not called by their names. JAX and TensorFlow speak alike, and the kernel kills for a container.
_SPEAKERS = {"XLA": "the framework", "The container": "the kernel", "The kernel": "the kernel", "The job": "the job"}
_SPEAKERS |= {"A DataLoader": "a DataLoader", "The system": "the system"}
_WHEN: dict[Doing | None, str] = {
    "forward": " in a forward pass",
    "backward": " in the backward pass",
    "optimizer": " in the optimizer's step",
    "evaluation": " in evaluation",
    "generation": " while generating",
    "checkpoint": " while loading a checkpoint",
    "model": " while loading the model",
    "data": " while loading data",
    None: "",
}


def summarise(verdict: Verdict, context: Context, table: list[Card]) -> str:
    message = verdict.message
    if message is None:
        return _table(table) if table else "No failure was recognised in this text."
    if message.ran_out_of:
        # A kill, or a dead worker, is noticed wherever the job happens to be.
        return shortage(message, "" if message.trait == "kill" or message.pool == "shm" else _WHEN[context.doing])
    if message.weight == "warning":
        return f"This is a warning and not a failure: {message.meaning}."
    if message.weight == "echo":
        return f"This is only the echo of a failure elsewhere: {message.meaning}."
    if message.meaning:
        return f"This error is not about running out of memory: {message.meaning}."
    return "This error is not recognised, so the text cannot tell whether memory was the reason."


def shortage(message: Message, when: str) -> str:
    where = {"gpu": f"memory on {message.pool_name}", "shm": "shared memory (/dev/shm)"}.get(
        message.pool or "", "host memory"
    )
    if message.pool == "gpu" and message.index is None and message.backend == "cuda":
        where = "GPU memory"
    size = f" ({format_size(message.capacity)})" if message.capacity and message.trait != "pool" else ""
    start = f"{_VERBS[message.certainty]} {where}{size}{when}"
    if message.trait == "absurd":
        return (
            f"{start}, but by asking for over 1 EB, which no job means. The size is garbage: look for an earlier "
            "failure, such as a collective that timed out or ranks that were out of step."
        )
    detail = (
        _event(message) + (f"; {message.meaning}" if message.meaning else "") if _event(message) else message.meaning
    )
    return f"{start}: {detail}." if detail else f"{start}. The message gives no sizes."


def _event(message: Message) -> str:
    who = _SPEAKERS.get(message.speaker, message.speaker)
    if message.requested is not None:
        size = format_size(message.requested)
        return f"one compiled program needs {size}" if message.trait == "program" else f"{who} was refused {size}"
    if message.speaker == "Ray" and message.trait == "machine":
        size = f" of {format_size(message.own)}" if message.own else ""
        return f"Ray stopped a task{size}, as its node passed Ray's threshold"
    if message.victim or message.trait in ("limit", "machine"):
        held = f", which held {format_size(message.own)}" if message.own else ""
        why = {"limit": " at its limit", "machine": " as the whole machine was full"}.get(message.trait, "")
        killed = f"{who} killed {message.victim or 'a process'}{held}"
        return f"{killed},{why}" if held and why else killed + why
    if message.allocated is not None and not message.meaning:
        return f"{who} had {format_size(message.allocated)} in use"
    return ""


def _table(table: list[Card]) -> str:
    fullest = max(table, key=lambda card: (card.used or 0) / (card.total or 1))
    start = f"nvidia-smi shows {counted(len(table), 'device')}."
    if fullest.used is None or not fullest.total:
        return start
    which = "It" if len(table) == 1 else f"The fullest, {fullest.name},"
    share = fullest.used / fullest.total
    caveat = "; a table cannot tell live tensors from a cache" if share > HALF else ""
    return f"{start} {which} is {share:.0%} full{caveat}."
