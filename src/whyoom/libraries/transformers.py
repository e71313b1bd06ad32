"""Hugging Face's Transformers, with its Trainer and accelerate."""

from whyoom.libraries.library import Collector, Library, Option

FOLDER = "/transformers/"
FUSED_ATTENTION = "/sdpa_attention.py"
_REDUCED = "lambda out, labels: (out[0] if isinstance(out, tuple) else out).argmax(-1)"  # a model may return more

TRANSFORMERS = Library(
    "Transformers",
    frames={
        "weights": r":(from_pretrained|set_module_tensor_to_device|_?load_(pretrained_)?model\w*) ",
        "data": r":(send_to_device|_prepare_inputs?) |/tokenization_utils",
        "generation": r":(\w+\.)?generate ",
    },
    loads_files_in=("safetensors/",),
    collector=Collector(
        "The Trainer gathers the model's outputs from every batch of an evaluation.",
        ("/transformers/trainer_pt_utils.py",),
        ("/transformers/trainer.py", "evaluation_loop"),
        (
            Option(
                "preprocess_logits_for_metrics",
                f"give the Trainer `preprocess_logits_for_metrics={_REDUCED}`, or the like",
            ),
            Option(
                "batch_eval_metrics",
                "set `batch_eval_metrics=True`, and let `compute_metrics` take one batch at a time",
                not_within="predict",
            ),
            Option(
                "eval_accumulation_steps",
                "set `eval_accumulation_steps=1`, which moves them to the host",
                only_on_a_gpu=True,
            ),
        ),
        joins_each_batch=True,
    ),
)


_SETTINGS = {"sft": "SFTConfig", "dpo": "DPOConfig", "grpo": "GRPOConfig", "kto": "KTOConfig", "reward": "RewardConfig"}


def settings_of_the_trainer(stack: list[tuple[str, str]]) -> str:
    """The class that holds them, if these files and functions are within a Trainer's training step."""
    if not any(file.endswith("/transformers/trainer.py") and function == "training_step" for file, function in stack):
        return ""
    for name, settings in _SETTINGS.items():
        if any(file.endswith(f"/trl/trainer/{name}_trainer.py") for file, _ in stack):
            return settings
    return "TrainingArguments"
