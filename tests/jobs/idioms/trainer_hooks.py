"""Leaks in code that the Hugging Face Trainer calls. The first argument names one."""

import sys

import torch
from torch import nn
from torchmetrics import CatMetric
from transformers import Trainer, TrainerCallback, TrainingArguments

KIND = sys.argv[1]


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv2d(1, 16, 1)

    def forward(self, pixels, labels=None):
        maps = self.layer(pixels)
        return {"loss": maps.mean(), "maps": maps}


class Gallery(TrainerCallback):
    def __init__(self):
        self.pictures = []

    @torch.no_grad()
    def on_step_end(self, args, state, control, model, **others):
        if KIND == "callback":
            self.pictures.append(model(torch.ones(4, 1, 256, 256))["maps"])  # callback


def remember(items, item):
    items.append(item)


earlier, handed, scores = [], [], CatMetric(nan_strategy="disable")


class Scoring:
    @staticmethod
    def static(prediction):
        earlier.append(prediction.predictions)  # static
        return {}


def by_a_helper(prediction):
    remember(handed, prediction.predictions)  # helper
    return {}


def by_a_metric(prediction):
    scores.update(torch.from_numpy(prediction.predictions))  # metric
    return {}


def returning(prediction):
    return {"heatmaps": prediction.predictions, "count": 4}  # returned


scorers = {"static": Scoring.static, "helper": by_a_helper, "metric": by_a_metric, "returned": returning}
data = [{"pixels": torch.rand(1, 256, 256), "labels": 0} for _ in range(4)]
arguments = TrainingArguments(
    "output",
    max_steps=12,
    per_device_train_batch_size=1,
    per_device_eval_batch_size=2,
    eval_strategy="no" if KIND == "callback" else "steps",
    eval_steps=1,
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
)
trainer = Trainer(
    Segmenter(),
    arguments,
    train_dataset=data,
    eval_dataset=data,
    compute_metrics=scorers.get(KIND),
    callbacks=[Gallery()],
)
trainer.train()
