"""Says what a text reports, in a sentence or two."""

from whyoom.importers.text.context import Context, Doing
from whyoom.importers.text.smi import Card
from whyoom.importers.text.verdict import Verdict
from whyoom.record.signs import Sign
from whyoom.units import counted, format_size

HALF = 0.5
_VERBS = {"measured": "Ran out of", "likely": "Probably ran out of", "possible": "May have run out of"}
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
    sign = verdict.sign
    if sign is None:
        return _table(table) if table else "No failure was recognised in this text."
    if sign.ran_out_of:
        # A kill, or a dead worker, is noticed wherever the job happens to be.
        return shortage(sign, "" if sign.trait == "kill" or sign.pool == "shm" else _WHEN[context.doing])
    if sign.weight == "warning":
        return f"This is a warning and not a failure: {sign.meaning}."
    if sign.weight == "echo":
        return f"This is only the echo of a failure elsewhere: {sign.meaning}."
    if sign.meaning:
        return f"This error is not about running out of memory: {sign.meaning}."
    return "This error is not recognised, so the text cannot tell whether memory was the reason."


def shortage(sign: Sign, when: str) -> str:
    where = {"gpu": f"memory on {sign.pool_name}", "shm": "shared memory (/dev/shm)"}.get(
        sign.pool or "", "host memory"
    )
    if sign.pool == "gpu" and sign.index is None and sign.backend == "cuda":
        where = "GPU memory"
    size = f" ({format_size(sign.capacity)})" if sign.capacity and sign.trait != "pool" else ""
    start = f"{_VERBS[sign.certainty]} {where}{size}{when}"
    if sign.trait == "absurd":
        return (
            f"{start}, but by asking for over 1 EB, which no job means. The size is garbage: look for an earlier "
            "failure, such as a collective that timed out or ranks that were out of step."
        )
    detail = _event(sign) + (f"; {sign.meaning}" if sign.meaning else "") if _event(sign) else sign.meaning
    return f"{start}: {detail}." if detail else f"{start}. The message gives no sizes."


def _event(sign: Sign) -> str:
    who = sign.speaker[0].lower() + sign.speaker[1:] if sign.speaker.startswith(("The ", "A ")) else sign.speaker
    who = "the framework" if who == "XLA" else who  # JAX and TensorFlow speak alike
    if sign.requested is not None:
        size = format_size(sign.requested)
        return f"one compiled program needs {size}" if sign.trait == "program" else f"{who} was refused {size}"
    if sign.speaker == "Ray" and sign.trait == "machine":
        size = f" of {format_size(sign.own)}" if sign.own else ""
        return f"Ray stopped a task{size}, as its node passed Ray's threshold"
    if sign.victim or sign.trait in ("limit", "machine"):
        held = f", which held {format_size(sign.own)}" if sign.own else ""
        why = {"limit": " at its limit", "machine": " as the whole machine was full"}.get(sign.trait, "")
        who = "the kernel" if who == "the container" else who
        return f"{who} killed {sign.victim or 'a process'}{held}{',' * bool(held and why)}{why}"
    if sign.allocated is not None and not sign.meaning:
        return f"{who} had {format_size(sign.allocated)} in use"
    return ""


def _table(table: list[Card]) -> str:
    fullest = max(table, key=lambda card: (card.used or 0) / (card.total or 1))
    start = f"nvidia-smi shows {counted(len(table), 'device')}."
    if fullest.used is None or not fullest.total:
        return start
    which = "It" if len(table) == 1 else f"The fullest, {fullest.name},"
    share = fullest.used / fullest.total
    return f"{start} {which} is {share:.0%} full{'; a table cannot tell live tensors from a cache' * (share > HALF)}."
