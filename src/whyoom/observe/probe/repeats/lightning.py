"""The schedule of Lightning's Trainer. It validates within the epoch, as under `val_check_interval`."""

from __future__ import annotations

import functools
import os

from .. import guest
from ..guards.weights import FOLDER
from ..internals.imports import when_imported
from ..objects import ancestor_named
from .skipping import NEVER, Schedule, overrides

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .skipping import Skipping

_PACKAGES = ("lightning", "pytorch_lightning")
_BETWEEN_EPOCHS = ("on_train_epoch_start", "on_train_epoch_end")
_ONLY_LOOKING_ON = ("ProgressBar", "Checkpoint", "ModelSummary", "LearningRateMonitor", "EarlyStopping", "Timer")


def follow(skipping: Skipping) -> None:
    for package in ("lightning.pytorch", "pytorch_lightning"):
        when_imported(f"{package}.loops.training_epoch_loop", lambda module: _follow(module, skipping))


def _follow(module: Any, skipping: Skipping) -> None:
    kind = getattr(module, "_TrainingEpochLoop", None)
    if kind is None:  # before version 2
        return
    on_advance_end, teardown = kind.on_advance_end, kind.teardown

    @functools.wraps(on_advance_end)
    def after_a_batch(loop: Any, *args: Any, **kwargs: Any) -> None:
        evaluate = save = False
        if not loop._should_accumulate():
            evaluate, save = skipping.after_a_step(lambda: _schedule(loop, loop.trainer))
        if evaluate:
            loop._should_check_val_fx = lambda *args: True
        try:
            on_advance_end(loop, *args, **kwargs)
        finally:
            vars(loop).pop("_should_check_val_fx", None)
        if save:
            only_weights = getattr(loop.trainer.checkpoint_callback, "save_weights_only", False)
            loop.trainer.save_checkpoint(os.path.join(os.environ[FOLDER], "ahead.ckpt"), only_weights)

    @functools.wraps(teardown)
    def at_the_end(loop: Any) -> None:
        skipping.at_the_end()
        teardown(loop)

    kind.on_advance_end, kind.teardown = after_a_batch, at_the_end


def _schedule(loop: Any, trainer: Any) -> Schedule:
    schedule, callbacks, batches = Schedule(), trainer.callbacks, trainer.accumulate_grad_batches
    schedule.library, schedule.rank, schedule.ranks = "Lightning", trainer.global_rank, trainer.world_size
    epoch, done = trainer.num_training_batches / batches, (loop.total_batch_idx + 1) / batches
    schedule.to_the_epochs_end = schedule.to_the_next_save = epoch - (loop.batch_idx + 1) / batches
    last = _limit(trainer.max_epochs) * epoch
    if trainer.max_steps >= 0:  # which counts the steps of every optimizer
        last = min(last, trainer.max_steps * done / max(1, trainer.global_step))
    evaluation = _first_validation(trainer, epoch)
    schedule.evaluates = trainer.enable_validation and evaluation <= last and evaluation < NEVER
    schedule.saves = trainer.checkpoint_callback is not None
    schedule.evaluation_saves = trainer.val_check_interval != 1.0 or trainer.check_val_every_n_epoch != 1
    # A placeholder never improves, so stopping early comes as soon as it can.
    patience = min([each.patience for each in trainer.early_stopping_callbacks], default=NEVER)
    schedule.to_the_end = min(last, max(1, patience) * min(epoch, evaluation)) - done
    timers = [each.time_remaining() for each in callbacks if ancestor_named(each, ("Timer",))]
    schedule.seconds_to_the_end = min([each for each in timers if each is not None], default=NEVER)
    schedule.hooks = (*callbacks, trainer.lightning_module)
    schedule.acts_between_epochs = (
        any(overrides(each, _BETWEEN_EPOCHS, _PACKAGES) for each in schedule.hooks)
        or not all(ancestor_named(each, _ONLY_LOOKING_ON) for each in callbacks if _is_built_in(each))
        or trainer.reload_dataloaders_every_n_epochs > 0
    )
    if epoch == NEVER:  # the data may end at any time
        schedule.to_the_end = 0 if trainer.max_steps < 0 else schedule.to_the_end
    schedule.saved_bytes = guest.device_live() * trainer.world_size
    return schedule


def _limit(count: int | None) -> float:
    return NEVER if count is None or count < 0 else count


def _first_validation(trainer: Any, epoch: float) -> float:
    """In steps."""
    within = (trainer.val_check_batch or NEVER) / trainer.accumulate_grad_batches
    earlier_epochs = (trainer.check_val_every_n_epoch or 1) - 1
    return float(within + earlier_epochs * epoch if earlier_epochs else within)


def _is_built_in(callback: object) -> bool:
    return type(callback).__module__.partition(".")[0] in _PACKAGES
