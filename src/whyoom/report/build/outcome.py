"""Says how the job ended, in a sentence or two."""

from whyoom.base.units import counted, format_size
from whyoom.ledger.ending import SIGKILL, signal_name
from whyoom.ledger.moment import Moment
from whyoom.ledger.run import Run
from whyoom.ledger.trial import DOUBTS, never_trained, read_lost_indices
from whyoom.record.shows import Shows
from whyoom.report.build.margin import is_resized
from whyoom.report.build.notes import card_failure, malloc_keeps_much
from whyoom.report.build.steering import where_it_stood
from whyoom.report.model import Prediction

_PHASES = {"load": "loading", "train": "training", "evaluate": "evaluation"}


def summarise(run: Run, prediction: Prediction | None) -> str:
    if prediction is None:
        return _ending(run) + _survival(run)
    return _trial(run, prediction) + _survival(run)


def _trial(run: Run, prediction: Prediction) -> str:
    cards = f"{prediction.count} × {prediction.card}" if prediction.count > 1 else prediction.card
    if run.launch.card and is_resized(run.launch.card):
        cards += f" with {format_size(run.launch.card.total)}"
    if run.left_out and run.left_out.doubt and prediction.fits is not False:
        reason = f"two ranks cannot stand for all, as {DOUBTS[run.left_out.doubt]}"
        return f"No prediction: {reason}. This machine has no room for {run.left_out.world}; try fewer cards."
    if run.card_failed:
        return f"No prediction: {card_failure(run)}. That is a gap in whyoom, and says nothing of the job."
    if run.failed_by_workspaces:
        verdict = f"fits {cards}" if prediction.fits else f"within {cards} as far as the trial went"
        return f"Prediction: {verdict}, but only without cuDNN's workspaces. With them: {_ending(run)}"
    if prediction.fits is False and run.ending.refused and run.ending.refused.is_capped:
        return f"Prediction: does not fit the cap that it sets on {cards}. {_ending(run)}"
    if prediction.fits is False and (share := _share_of_jax(run)):
        return f"Prediction: does not fit the {share:.0%} of {cards} that JAX takes. {_ending(run)}"
    if prediction.fits is False:
        return f"Prediction: does not fit {cards}. {_ending(run)}"
    if run.cut_off_by:
        return f"No prediction: the recording stopped early. {_ending(run)}"
    if not run.gpus:
        return f"No prediction: the job never used the virtual card. {_ending(run)}"
    if read_lost_indices(run.processes):
        reason = "the job read an index tensor that was too large to follow, so sizes may have come out too small"
        return f"No prediction: {reason}. {_ending(run)}"
    if run.ending.status in ("finished", "stopped") and never_trained(run.processes):
        end = "ended" if run.ending.status == "finished" else "was stopped"
        return f"No prediction: the job has an optimizer, and {end} before its first step."
    if "values" in run.unseen and run.ending.status != "failed":
        return f"Prediction: within {cards}, unless sizes depend on ids or masks, which read as zeros. {_ending(run)}"
    if prediction.fits and not run.survived and (size := run.fits_by_offloading):
        how = f"only by offloading {format_size(size)} of weights, which each pass has to fetch again"
        return f"Prediction: reaches its end on {cards}, but {how}. {_ending(run)}"
    if prediction.fits and not run.survived and (size := run.fits_by_paging):
        how = f"only because the driver offloads {format_size(size)} of paged state to the host, in each step"
        return f"Prediction: reaches its end on {cards}, but {how}. {_ending(run)}"
    if prediction.verdict == "fits_with_caveat":
        return f"Prediction: reaches its end on {cards}, but only by going on after running out. {_ending(run)}"
    if prediction.fits and run.phases <= {"load"} and any("parameters" in gpu.peak.ledger for gpu in run.gpus):
        return f"Prediction: fits {cards}, though it never called its model. {_ending(run)}"
    if prediction.fits:
        return f"Prediction: fits {cards}. {_ending(run)}"
    if run.ending.status == "stopped" and run.phases <= {"load"}:
        return f"No prediction: the trial was stopped before the job called a model. {_ending(run)}"
    if run.ending.status == "stopped":
        seen = ", ".join(words for phase, words in _PHASES.items() if phase in run.phases)
        return f"Prediction: within {cards} as far as the trial went ({seen}). {_ending(run)}"
    return f"No prediction: the job did not run to its end. {_ending(run)}"


def _share_of_jax(run: Run) -> float | None:
    refused = run.ending.refused
    limit, capacity = (refused.process.pool_limit, refused.gpu.capacity) if refused else (None, None)
    return limit / capacity if limit and capacity and limit < capacity else None


def _survival(run: Run) -> str:
    if not (survived := run.survived):
        return ""
    last, count = max(survived, key=lambda each: each.state.time), sum(each.state.refusals for each in survived)
    when = _when(run, last.moment)
    times = "once and went on" if count == 1 else f"{count:,} times and went on{', last' if when else ''}"
    return f" It ran out on {last.gpu.name} {times}{when}."


def _ending(run: Run) -> str:
    ending, end = run.ending, run.end
    after = f" after {counted(run.steps, 'step')}" if run.steps else ""
    if Shows.ENDING not in run.shows and not ending.ran_out_of:
        return _imported(run)
    if end is None and Shows.ENDING in run.shows:
        exited = any(process.exit for process in run.processes)
        return f"The recording has no end{after}: " + (
            "whyoom was killed or its disk filled, and the job went on."
            if exited
            else "the job is still running, or whyoom was killed, or its disk filled."
        )
    if end and run.launch.watched and not ending.ran_out_of:
        return f"Watched process {run.launch.watched} " + (
            "for a while, and left it running."
            if end.stopped_by
            else "to its end. How it ended is known only to its parent."
        )
    if run.launch.block and ending.status == "unknown":
        return f"The process ended inside the block{after}, and left no word of why."
    if run.launch.block and ending.status == "stopped":
        return f"Interrupted{after}."
    if ending.status == "finished":
        return f"Finished{after}."
    if run.is_serving:
        return "It started, and was then stopped."
    if end and end.stopped_by == "stall":
        return f"Stopped{after}, as it had come to a standstill {where_it_stood(run)}".strip() + "."
    if end and end.stopped_by == "repetition":
        return f"Stopped{after}, as its memory repeated."
    if end and ending.status == "stopped":
        return f"Stopped by {'--steps' if end.stopped_by == 'steps' else '--for'}{after}."
    if end and ending.status == "failed":
        if SIGKILL in (end.signal, (end.exit_code or 0) - 128):
            return f"Killed by SIGKILL{after}. Nothing shows that memory was the reason."
        error = next(
            (f" ({process.exit.error})" for process in run.processes if process.exit and process.exit.error), ""
        )
        how = f"Ended by {signal_name(end.signal)}" if end.signal else f"Failed with exit status {end.exit_code}{error}"
        how = f"Failed{error}" if run.launch.block else how
        return f"{how}{after}, with no sign that memory ran out."
    verb = "Ran out of" if ending.certainty == "measured" else "Probably ran out of"
    if ending.ran_out_of == "shm":
        return f"{verb} shared memory (/dev/shm, {format_size(run.launch.shm_bytes or 0)}){_when(run, run.failure)}."
    if ending.ran_out_of == "gpu":
        gpu = ending.gpu
        card = f" ({gpu.product}, {format_size(gpu.capacity)})" if gpu and gpu.capacity else ""
        return f"{verb} memory on {gpu.name if gpu else 'a GPU'}{card}{_when(run, run.failure)}."
    if ending.refusal:
        size = format_size(ending.refusal[1].size)
        kind = " of page-locked memory" if ending.refusal[1].pinned else ""
        return f"{verb} host memory{_when(run, run.failure)}: a request for {size}{kind} was refused."
    return f"{verb} host memory ({format_size(run.launch.capacity)}){_when(run, run.failure)}."


def _imported(run: Run) -> str:
    gpu = max(run.gpus, key=lambda gpu: gpu.peak.total)
    where = f"{gpu.name}, the fullest of {len(run.gpus)} devices" if len(run.gpus) > 1 else gpu.name
    allocated = format_size(gpu.allocated or 0)
    if Shows.RESERVE not in run.shows:
        return f"A JAX memory profile: {allocated} of arrays were alive on {where}."
    ending = "" if run.survived else " It records no failure."
    reserved = format_size(gpu.peak.total)
    has_a_trace = any(state.time for process in gpu.processes for state in process.states)
    most = "up to " if has_a_trace else ""
    return f"A PyTorch snapshot: {most}{allocated} allocated and {reserved} reserved on {where}.{ending}"


def clean_bill(run: Run) -> str:
    """What may be said of a run without findings. A job that was not looked into gets no clean bill."""
    if run.moment is None or run.cut_off_by or not any(process.looks for process in run.processes):
        return ""
    if run.launch.card and (run.ending.status == "failed" or run.card_failed or (run.left_out and run.left_out.doubt)):
        return ""
    if run.ending.ran_out_of:
        return " No known cause fits the evidence."
    has_yet_to_train = (
        run.launch.card and run.ending.status == "stopped" and "train" not in run.phases and not run.is_serving
    )
    if run.survived or has_yet_to_train or "arrays" in run.unseen:
        return ""
    if run.launch.card and (never_trained(run.processes) or read_lost_indices(run.processes)):
        return ""
    return " No waste in the job's own code." if malloc_keeps_much(run.moment) and not run.gpus else " Nothing wasted."


def _when(run: Run, moment: Moment | None) -> str:
    when, name = moment.when if moment else None, run.named_phase(moment)
    if name:
        return f' in "{name}"' + (f", after step {when.step:,}" if when and when.step else "")
    if when is None or (run.launch.block and when.phase == "load"):  # a block need not be a whole job
        return ""
    doing = {"load": "while loading", "train": "in training", "evaluate": "in evaluation"}[when.phase]
    return f" {doing}" + (f", after step {when.step:,}" if when.step else "")
