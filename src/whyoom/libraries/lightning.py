"""PyTorch Lightning."""

from whyoom.libraries.library import Collector, Library, Option

LIGHTNING = Library(
    "Lightning",
    frames={"data": r":move_data_to_device ", "step": r":training_step "},
    collector=Collector(
        "Lightning's `predict` keeps every batch's predictions, to return them.",
        ("/loops/prediction_loop.py",),
        ("/loops/prediction_loop.py", "run"),
        (
            Option(
                "return_predictions",
                "pass `return_predictions=False`, "
                'and save each batch with a `BasePredictionWriter(write_interval="batch")`',
            ),
            Option("predict_step", "return less from `predict_step`"),
        ),
    ),
)
