"""Whether Hugging Face's Trainer would compute the same with a smaller batch and more accumulation."""

from __future__ import annotations

import functools

from .imports import when_imported
from .models import has_hooks_inside
from .rows import MEAN, SHARE, Rows, batch_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def when_loaded(change: Callable[[Any], None]) -> None:
    when_imported("transformers.trainer", lambda module: change(module.Trainer))


def judge_first_loss(
    kind: Any, judged: Callable[[Any, str, bool], None], judging: Callable[[], None] = lambda: None
) -> None:
    """`judged` gets each trainer, any objection, and whether its loss is a mean over the rows of each batch."""
    training_step = kind.training_step
    done: set[int] = set()

    @functools.wraps(training_step)
    def watched_step(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        if id(trainer) in done or "compute_loss" in vars(trainer):
            return training_step(trainer, *args, **kwargs)
        done.add(id(trainer))
        trainer.compute_loss = functools.partial(watched_loss, trainer)
        try:
            return training_step(trainer, *args, **kwargs)
        finally:
            del trainer.compute_loss

    def watched_loss(trainer: Any, model: Any, inputs: Any, **kwargs: Any) -> Any:
        count, batch = kwargs.get("num_items_in_batch"), batch_in(inputs)
        is_a_mean = not _weighs_by_itself(trainer, count)
        if not batch or len(batch[0]) > trainer.args.train_batch_size or trainer.args.n_gpu > 1:
            judged(trainer, "its batch is not a row for each sample, on one device", is_a_mean)
            return type(trainer).compute_loss(trainer, model, inputs, **kwargs)
        judging()
        with Rows(batch, count) as rows:
            loss = type(trainer).compute_loss(trainer, model, inputs, **kwargs)
        objection = rows.objection_to_adding(loss, MEAN if is_a_mean else SHARE)
        if has_hooks_inside(trainer.model):
            objection = "its hooks would see each piece"
        judged(trainer, objection, is_a_mean)
        return loss

    kind.training_step = watched_step


def samples_of(trainer: Any) -> int | None:
    return len(trainer.train_dataset) if hasattr(trainer.train_dataset, "__len__") else None


def _weighs_by_itself(trainer: Any, count: object) -> bool:
    """Otherwise the Trainer divides the loss by the number of accumulated batches."""
    if getattr(trainer, "loss_is_scaled_for_ga", None) is not None:
        return bool(trainer.loss_is_scaled_for_ga)
    is_told = getattr(trainer, "model_accepts_loss_kwargs", False) and count is not None
    return bool(is_told or getattr(trainer, "compute_loss_func", None))
