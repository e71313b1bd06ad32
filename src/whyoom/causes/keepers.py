"""Libraries that collect outputs on the user's behalf, and each one's own way not to.

A library is known by the file of the statement that stores into the holder, or that joins what it holds.
"""

from collections.abc import Callable
from itertools import dropwhile, takewhile
from typing import NamedTuple

from whyoom.causes.finding import filling_line, is_users_own
from whyoom.ledger.claims import Held
from whyoom.ledger.process import Place, Process
from whyoom.record.events import Holding

_MODULES = "/torch/nn/modules/"


class Keeper(NamedTuple):
    summary: str
    files: tuple[str, ...]  # parts of the paths of the code that stores the outputs, and that later works on them
    loop: tuple[str, str] | None  # the file and function that run the model, where that is the library's doing too
    cures: Callable[[Held, list[Place]], list[str]]  # given the stack of that loop

    def owns(self, file: str) -> bool:
        return any(part in file for part in self.files)

    def made(self, process: Process, site: int) -> bool:
        """Whether it allocated this itself, and not by calling the model or the user's code."""
        users = process.place(site)
        inside = takewhile(lambda place: place != users and _MODULES not in place.file, process.stack(site))
        return any(self.owns(place.file) for place in inside)

    def callers(self, held: Held) -> list[Place]:
        """The stack from its loop out to the user's call, which comes last."""
        if self.loop is None:
            return []
        (file, function), process = self.loop, held.process
        for site in (held.site, *(each.site for each in process.passes if _fed(each.tick, held))):
            stack, users = process.stack(site), set(process.places(site))
            loop = list(dropwhile(lambda place: file not in place.file or place.function != function, stack))
            if call := next((depth for depth, place in enumerate(loop) if place in users), None):
                return loop[: call + 1]
        return []

    def users_call(self, held: Held) -> Place | None:
        return next(reversed(self.callers(held)), None) or filling_line(held)


def _fed(tick: int, held: Held) -> bool:
    return held.holding.first_tick <= tick <= held.holding.last_tick


def _trainer(held: Held, callers: list[Place]) -> list[str]:
    reduced = "lambda out, labels: (out[0] if isinstance(out, tuple) else out).argmax(-1)"  # a model may return more
    cures = [f"give the Trainer `preprocess_logits_for_metrics={reduced}`, or the like"]
    if not any(place.function == "predict" and "/transformers/" in place.file for place in callers):
        cures.append("set `batch_eval_metrics=True`, and let `compute_metrics` take one batch at a time")
    if held.process.on_device:
        cures.append("set `eval_accumulation_steps=1`, which moves them to the host")
    return cures


def _metric(held: Held, callers: list[Place]) -> list[str]:
    is_curve = any(store.file.endswith("precision_recall_curve.py") for store in held.holding.stores)
    cures = ["give the metric `thresholds=200`, so that it keeps counts in place of scores"] * is_curve
    cures.append("call its `reset()` after each `compute()`, if it now runs on over epochs")
    if held.process.on_device:
        cures.append("give it `compute_on_cpu=True`, which moves its state to the host")
    return cures


def _lightning(held: Held, callers: list[Place]) -> list[str]:
    return [
        'pass `return_predictions=False`, and save each batch with a `BasePredictionWriter(write_interval="batch")`',
        "return less from `predict_step`",
    ]


def _keras(held: Held, callers: list[Place]) -> list[str]:
    return ["call `predict_on_batch` in a loop, and reduce or save each result"]


TRAINER = Keeper(
    "The Trainer gathers the model's outputs from every batch of an evaluation.",
    ("/transformers/trainer_pt_utils.py",),
    ("/transformers/trainer.py", "evaluation_loop"),
    _trainer,
)
KEEPERS = (
    TRAINER,
    Keeper("A torchmetrics metric keeps every batch that it is given.", ("/torchmetrics/",), None, _metric),
    Keeper(
        "Lightning's `predict` keeps every batch's predictions, to return them.",
        ("/loops/prediction_loop.py",),
        ("/loops/prediction_loop.py", "run"),
        _lightning,
    ),
    Keeper(
        "Keras' `predict` keeps every batch's outputs, and joins them at the end.",
        tuple(f"/keras/src/backend/{backend}/trainer.py" for backend in ("tensorflow", "jax", "torch")),
        ("/keras/src/backend/", "predict"),
        _keras,
    ),
)


def keeper_of(held: Held, sightings: list[Holding]) -> Keeper | None:
    """`sightings` are the same pile in every look, under whatever name."""
    own = [store for store in held.holding.stores if store.verb != "binds"]
    if own and all(map(is_users_own, own)):
        return None
    files = {store.file for holding in sightings for store in holding.stores if store.verb != "binds"}
    # The Trainer's logits are one array, which passes from name to name as it is joined.
    joined = TRAINER if TRAINER.made(held.process, held.site) and TRAINER.callers(held) else None
    return next((keeper for keeper in KEEPERS if any(map(keeper.owns, files))), joined)
