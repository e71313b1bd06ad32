"""Jobs whose end is far away or near, with and without something to come: endless.py KIND"""

import itertools
import os
import random
import sys

import torch
from torch import nn

WIDTH, MANY = 256, 10**9
SPIKE = 5 << 30  # elements: more than a T4 holds


def training():
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH)).cuda()
    if "RANK" in os.environ:
        torch.distributed.init_process_group("nccl")
        model = nn.parallel.DistributedDataParallel(model.to(int(os.environ["RANK"])))
    optimizer = torch.optim.AdamW(model.parameters())

    def step(rows=64):
        output = model(torch.randn(rows, WIDTH, device=next(model.parameters()).device))
        output.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        return output

    return model, step


@torch.no_grad()
def evaluate(model):
    model.eval()
    for _ in range(3):
        model(torch.randn(4096, WIDTH, device="cuda"))
    model.train()


def forever():
    _, step = training()
    while True:
        step()


def evaluates():
    model, step = training()
    for count in range(1, MANY):
        step()
        if count % 500 == 0:
            evaluate(model)


def spikes_late():
    _, step = training()
    for count in itertools.count():
        step()
        if count == 6000:
            torch.empty(SPIKE, device="cuda")


def ends():
    model, step = training()
    for _ in range(6000):
        step()
    evaluate(model)


def leaks():
    _, step = training()
    kept = []
    while True:
        kept.append(step()[0].detach().clone())


def leaks_on_the_host():
    _, step = training()
    kept = []
    while True:
        step()
        kept.append(bytes(2000))


def varies():
    _, step = training()
    while True:
        step(random.choice([62, 63, 64, 64, 64]))


class Rows(torch.utils.data.Dataset):
    def __init__(self, count, is_ragged=False):
        self.count, self.is_ragged = count, is_ragged

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return {"x": torch.zeros(random.randint(1, 9) if self.is_ragged else 1, WIDTH)}


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH))

    def forward(self, x, return_loss=True):
        if not self.training and "--large-evaluation" in sys.argv:
            x.new_empty(SPIKE)
        return {"loss": self.layers(x).square().mean()}


def trainer():
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Tells(TrainerCallback):
        def on_save(self, args, state, control, **more):
            print("saved", flush=True)

    settings = TrainingArguments(
        "out",
        per_device_train_batch_size=1,
        num_train_epochs=100,
        eval_strategy="epoch",
        save_strategy="epoch",
        report_to=[],
        disable_tqdm=True,
    )
    data = Rows(10**6, "--ragged" in sys.argv)
    Trainer(Model(), settings, train_dataset=data, eval_dataset=Rows(32), callbacks=[Tells()]).train()


def lightning():
    from lightning import LightningModule, Trainer

    class Module(LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            return self.model(**batch)["loss"]

        def validation_step(self, batch):
            self.log("loss", self.model(**batch)["loss"], batch_size=8)

        def on_save_checkpoint(self, checkpoint):
            print("saved", flush=True)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    loaders = [torch.utils.data.DataLoader(Rows(count), batch_size=8) for count in (10**7, 32)]
    Trainer(max_epochs=1, num_sanity_val_steps=0, logger=False, enable_progress_bar=False).fit(Module(), *loaders)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
