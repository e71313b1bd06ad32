"""What a trial on a virtual card says of real ones."""

from whyoom.base.cards import CARDS, SUGGESTED
from whyoom.base.units import format_size
from whyoom.diagnose.evidence.programs import USABLE
from whyoom.ledger.gpu import Gpu
from whyoom.ledger.run import Run
from whyoom.ledger.trial import never_trained, read_lost_indices
from whyoom.report.build.margin import estimates_in, margin_of
from whyoom.report.build.pools import where_of
from whyoom.report.build.steering import steered
from whyoom.report.model import FailedOperator, Prediction, Verdict

WORTH_A_RANGE = 1.15  # with this much cached or optional, the job could do with clearly less than it would take
MOST_NAMED = 6


def predict(run: Run) -> Prediction | None:
    prediction = _measure(run)
    if prediction:
        prediction.verdict = _verdict(run, prediction.fits)
    return prediction


def _verdict(run: Run, fits: bool | None) -> Verdict:
    if fits is None:
        return "unknown"
    if not fits:
        return "does_not_fit"
    has_a_caveat = run.survived or run.failed_by_workspaces or run.fits_by_offloading or run.fits_by_paging
    return "fits_with_caveat" if has_a_caveat else "fits"


def _measure(run: Run) -> Prediction | None:
    card, ending = run.launch.card, run.ending
    if card is None:
        return None
    gave_up = any(each.is_final for each in run.survived) and ending.status == "finished"
    gave_up = gave_up and never_trained(run.processes)
    overflowed = (ending.ran_out_of == "gpu" or gave_up) and not run.card_failed
    # Even a second run that failed on its way gives a lower bound, unless the card failed it.
    measured = run.need if overflowed and run.need and run.need.gpus and not run.need.card_failed else run
    trials = [run, *filter(None, [run.need])]
    unanswered = list(dict.fromkeys(call for trial in trials for call in trial.unmodelled.unanswered))
    prediction = Prediction(card.name, card.count, False if overflowed else None, None, None, False, [], unanswered)
    prediction.failed_operators = [
        FailedOperator(each.name, where_of(run, each.place)) for trial in trials for each in trial.failed_operators
    ]
    prediction.steered = steered(run, measured)
    nccl = max(run.unmodelled.nccl, measured.unmodelled.nccl)
    prediction.estimates = estimates_in(run, measured)
    fullest = max(measured.gpus, key=lambda gpu: gpu.peak.total, default=None)
    if fullest is None or run.cut_off_by or run.card_failed:
        return prediction
    is_sound = is_representative(measured)
    prediction.complete = (measured.ending.status == "finished" or measured.is_serving) and is_sound
    if prediction.complete and not overflowed:
        prediction.fits = True
    if run.lean and run.failed_by_workspaces:
        prediction.fits = (prediction.complete and run.lean.ending.status == "finished") or None
    least, refused = fullest.least, run.survived[-1] if gave_up else measured.ending.refused
    if refused:
        least = max(least, refused.moment.total - refused.cached + refused.request.size)
    prediction.needs_bytes, prediction.least_bytes = max(fullest.peak.total, least), least
    if run.serving:  # it takes all that there is, and needs room for one request
        prediction.least_bytes = least - fullest.peak.ledger.get("kv_cache", 0) + run.serving.needed
        prediction.needs_bytes = max(prediction.needs_bytes, prediction.least_bytes)
        return prediction
    processes = max(1, round((fullest.peak.ledger.get("context", 0) - nccl) / card.context))
    is_within = ending.status == "stopped" and bool(run.phases - {"load"})
    if is_sound and (prediction.fits is not None or is_within):
        is_whole = prediction.complete or measured is run.whole_need
        prediction.margin = margin_of(card, processes, prediction, is_whole, fullest.room or card.total)
    if measured is run.whole_need:
        prediction.ledger = fullest.peak.ledger
    if measured.ending.status in ("finished", "stopped") and is_sound and measured in (run, run.whole_need):
        prediction.large_enough = _large_enough(fullest, card.context, processes)
    return prediction


def is_representative(trial: Run) -> bool:
    if "values" in trial.unseen or (trial.left_out and trial.left_out.doubt):
        return False
    return not read_lost_indices(trial.processes) and not never_trained(trial.processes)


def _large_enough(gpu: Gpu, context: int, processes: int) -> list[str]:
    if limit := max((each.pool_limit or 0 for each in gpu.processes), default=0):  # on another card, the same share
        return [
            name
            for name, card in SUGGESTED.items()
            if (gpu.allocated or 0) <= card.total * limit / (gpu.capacity or limit) * USABLE
        ]
    size = gpu.peak.total - gpu.optional
    return [name for name, card in SUGGESTED.items() if size + (card.context - context) * processes <= card.total]


def shortfall(run: Run, prediction: Prediction) -> str:
    """What a job needs, if that is clearly less than it takes; and for one that does not fit, where it would."""
    needs, least = prediction.needs_bytes, prediction.least_bytes
    if needs is None or least is None:
        return ""
    has_workspaces = any(gpu.optional for gpu in (run.whole_need or run).gpus)
    spared = "its cache and optional workspaces" if has_workspaces else "its cache"
    if prediction.fits is not False:
        is_wide = run.unmodelled.convolved and needs > least * WORTH_A_RANGE
        is_told = run.failed_by_workspaces or (prediction.fits and is_wide)
        return f" Its likely peak is {format_size(needs)} ({format_size(least)} without {spared})." if is_told else ""
    need = run.whole_need
    cut_short = need is not None and need.ending.status == "stopped" and is_representative(need)
    if not (prediction.complete or cut_short):
        return f" It needs at least {format_size(least)}."
    names_a_smaller_card = any(CARDS[name].total < needs for name in prediction.large_enough)
    is_told = needs > least * WORTH_A_RANGE or names_a_smaller_card
    size = f"{format_size(needs)} ({format_size(least)} without {spared})" if is_told else format_size(needs)
    cards = ", ".join(prediction.large_enough[:MOST_NAMED])
    if len(prediction.large_enough) > MOST_NAMED:
        cards += " and larger"
    so_far = "As far as the trial went, it" if cut_short else "It"
    return f" {so_far} needs {size}" + (f"; that fits {cards}." if cards else ", more than any one card has.")
