"""How far a real card may differ from a prediction, by what the virtual one cannot know."""

from collections.abc import Iterator

from whyoom.base.cards import CARDS
from whyoom.base.units import MIB, format_size
from whyoom.ledger.run import Run
from whyoom.record.events import VirtualCard
from whyoom.report.model import Estimate, Margin, Prediction

OF_A_CONTEXT = 0.5  # public messages give from half to one and a half times a card's median
OF_A_TOTAL = 0.02  # the same card has that much more or less under another driver
OF_NCCL = 0.5
OF_A_CONVOLUTION = 2  # its tensors again in another layout, and Winograd's tiles; whyoom's own allowance
WORTH_A_NOTE = 64 * MIB

_LIBRARIES = {
    "cudnn-layers": "cuDNN's recurrent layers and CTC loss",
    "cufft": "cuFFT",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
}


def is_resized(card: VirtualCard) -> bool:
    kind = card.described or CARDS.get(card.name)
    return kind is not None and card.total != kind.total


def estimates_in(*trials: Run) -> list[Estimate]:
    found: dict[str, Estimate] = {}
    for trial in trials:
        nccl = {"nccl": (trial.unmodelled.nccl, int(trial.unmodelled.nccl * OF_NCCL))} if trial.unmodelled.nccl else {}
        programs = [program for gpu in trial.gpus for process in gpu.processes for program in process.programs]
        scratch = max((program.convolution * OF_A_CONVOLUTION for program in programs), default=0)
        for name, (size, more) in {
            **nccl,
            **({"xla": (0, scratch)} if scratch else {}),
            **trial.unmodelled.estimates,
        }.items():
            known = found.get(name, Estimate(name, 0, 0))
            found[name] = Estimate(name, max(known.bytes, size), max(known.more_bytes, more))
    return list(found.values())


def margin_of(card: VirtualCard, processes: int, prediction: Prediction, is_whole: bool, room: int) -> Margin:
    """NCCL's buffers last. Workspaces come and go, so only the largest of them counts."""
    either_way = int(processes * card.context * OF_A_CONTEXT)
    if card.described is None and not is_resized(card):
        either_way += int(card.total * OF_A_TOTAL)
    either_way += sum(each.more_bytes for each in prediction.estimates if each.name == "nccl")
    workspaces = [each for each in prediction.estimates if each.name != "nccl"]
    less = either_way + max((each.bytes for each in workspaces), default=0)
    more = either_way + max((each.more_bytes for each in workspaces), default=0)
    least, needs = prediction.least_bytes or 0, prediction.needs_bytes or 0
    if prediction.fits is not False:  # it could give up its cache
        return Margin(less, more, least + more > room)
    # Far below the card's size, it ran out by the gaps in its cache, and a little more room would not close those.
    is_near = abs(least - room) <= less or needs - less <= room
    return Margin(less, more, is_whole and is_near)


def closeness(prediction: Prediction) -> str:
    margin = prediction.margin
    if margin is None or not margin.is_close:
        return ""
    if prediction.fits is False:
        return f" It is close: a real card may need up to {format_size(margin.less_bytes)} less, and then it could fit."
    return f" It is close: a real card may need up to {format_size(margin.more_bytes)} more, and then it would run out."


def estimate_notes(run: Run) -> Iterator[str]:
    for each in estimates_in(run, *filter(None, [run.need])):
        size, more = format_size(each.bytes), format_size(each.more_bytes)
        if each.name == "nccl":
            yield f"`context` includes {size} for NCCL's buffers, an estimate that moves with the wiring."
        elif each.more_bytes < WORTH_A_NOTE:
            continue
        elif each.name == "cudnn":
            yield (
                "The job's cuDNN cannot plan for a card that is absent, as 9.8 and later can. "
                f"So its workspaces are left out, and may take up to {more}."
            )
        elif each.name == "xla":
            yield f"XLA finds its convolutions' scratch space on the card, so that is left out. It may take {more}."
        elif each.name == "driver-pool":
            yield f"The driver's own pool is taken to have no gaps. A real one may be {more} larger."
        else:
            name = _LIBRARIES.get(each.name, each.name)
            yield f"The workspace of {name} is an estimate: {size}, where a real one may take {more} more."
