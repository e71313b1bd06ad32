"""The schedule of Hugging Face's Trainer, and of those that are built on it. Its own switches bring things forward."""

from __future__ import annotations

import functools

from .. import guest
from ..internals.imports import when_imported
from .scopes import attribute
from .skipping import NEVER, Schedule, overrides

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .skipping import Skipping

COPIES_OF_AN_ADAPTER = 4  # its weights, and the optimizer's state in up to twice their precision


def follow(skipping: Skipping) -> None:
    when_imported("transformers.trainer_callback", lambda module: _follow(module.CallbackHandler, skipping))


def _follow(kind: Any, skipping: Skipping) -> None:
    on_step_end, on_train_end = kind.on_step_end, kind.on_train_end

    @functools.wraps(on_step_end)
    def after_a_step(handler: Any, settings: Any, state: Any, *args: Any, **kwargs: Any) -> Any:
        control = on_step_end(handler, settings, state, *args, **kwargs)
        evaluate, save = skipping.after_a_step(lambda: _schedule(handler, settings, state))
        control.should_evaluate |= evaluate
        control.should_save |= save
        return control

    @functools.wraps(on_train_end)
    def at_the_end(*args: Any, **kwargs: Any) -> Any:
        skipping.at_the_end()
        return on_train_end(*args, **kwargs)

    kind.on_step_end, kind.on_train_end = after_a_step, at_the_end


def _schedule(handler: Any, settings: Any, state: Any) -> Schedule:
    schedule, step = Schedule(), state.global_step
    schedule.library, schedule.rank, schedule.ranks = "the Trainer", settings.process_index, settings.world_size
    epoch = step / state.epoch if state.epoch else NEVER
    evaluation = {"steps": state.eval_steps, "epoch": epoch}.get(settings.eval_strategy.value, NEVER)
    saving = {"steps": state.save_steps or NEVER, "epoch": epoch, "best": evaluation}
    saving = saving.get(settings.save_strategy.value, NEVER)
    schedule.evaluates, schedule.saves = evaluation < state.max_steps + 1, saving < state.max_steps + 1
    schedule.evaluation_saves = settings.save_strategy.value == "best"
    schedule.to_the_epochs_end, schedule.to_the_next_save = epoch - step % epoch, saving - step % saving
    # A placeholder never improves, so stopping early comes as soon as it can.
    patience = min([getattr(each, "early_stopping_patience", NEVER) for each in handler.callbacks], default=NEVER)
    schedule.to_the_end = min(state.max_steps, max(1, patience) * evaluation) - step
    between = ("on_epoch_begin", "on_epoch_end")
    schedule.acts_between_epochs = any(overrides(each, between, ("transformers",)) for each in handler.callbacks)
    schedule.saved_bytes = _saved_bytes(handler.model, settings.world_size)
    owners = {id(value): value for _, _, names in guest.stacks() for name, value in names if name == "self"}
    trainers = [each for each in owners.values() if attribute(each, "callback_handler") is handler]
    schedule.hooks = (*handler.callbacks, handler.model, *trainers)
    return schedule


def _saved_bytes(model: Any, ranks: int) -> int:
    if hasattr(model, "peft_config"):
        trained = [each for each in model.parameters() if each.requires_grad]
        return COPIES_OF_AN_ADAPTER * sum([each.numel() * each.element_size() for each in trained])
    return guest.device_live() * ranks
