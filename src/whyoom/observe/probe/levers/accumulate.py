"""Gives Hugging Face's Trainer a smaller batch, and as much more accumulation."""

from __future__ import annotations

import functools

from ....record.terms import keeps_the_last_batch
from ..internals import trainers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .change import Change


def apply(change: Change) -> None:
    change.due, change.target = "update", "Trainer of Hugging Face's"
    pieces = change.settings["pieces"]

    def judged(trainer: Any, objection: str, is_a_mean: bool) -> None:
        settings, samples = trainer.args, trainers.samples_of(trainer)
        size = settings.per_device_train_batch_size
        ranks, drops = settings.world_size, settings.dataloader_drop_last
        if change.overrules(objection):
            objection = ""
        if not objection and not keeps_the_last_batch(samples, size * pieces, pieces, ranks, drops, is_a_mean):
            objection = "the last batch of an epoch would be weighed otherwise"
        if objection:
            change.refuse(f"the Trainer would compute something else in pieces: {objection}")

    def change_trainer(kind: Any) -> None:
        create = kind.__init__
        changed: list[object] = []  # several trainers may share their settings

        @functools.wraps(create)
        def create_with_pieces(trainer: Any, model: Any = None, args: Any = None, *rest: Any, **kwargs: Any) -> None:
            if args is not None and not any(args is each for each in changed):
                if args.per_device_train_batch_size % pieces:
                    change.refuse(f"a batch of {args.per_device_train_batch_size} has no {pieces} equal pieces")
                args.per_device_train_batch_size //= pieces
                args.gradient_accumulation_steps *= pieces
                changed.append(args)
                change.applied()
            create(trainer, model, args, *rest, **kwargs)

        kind.__init__ = create_with_pieces
        trainers.judge_first_loss(kind, judged)

    trainers.when_loaded(change_trainer)
