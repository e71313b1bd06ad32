"""What a trial brought forward, and what it left out by ending before its time."""

from collections.abc import Iterator

from whyoom.base.units import format_size
from whyoom.ledger.run import Run

FULL_RUN = "With a duration, as in `--for 10m`, the job runs as written until that time is up."


def of_an_early_end(run: Run) -> Iterator[str]:
    sentences, skipped = [], run.skipped
    if skipped and (skipped.evaluates or skipped.saves):
        doing = [word for word, did in (("evaluate", skipped.evaluates), ("save", skipped.saves)) if did]
        sentences.append(
            f"After step {skipped.step:,}, whyoom skipped ahead and told {skipped.library} to {' and '.join(doing)}."
        )
    if skipped and skipped.unsaved:
        size = format_size(skipped.unsaved)
        sentences.append(f"Saving was not brought forward: this machine has too little room for up to {size}.")
    if run.end and run.end.stopped_by == "repetition":
        sentences.append(
            "The job's end was too far for the trial, so its remaining steps, and all after them, were left out."
        )
    if sentences:
        yield " ".join([*sentences, FULL_RUN])
