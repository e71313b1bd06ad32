import tempfile

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

model = GPT2LMHeadModel(GPT2Config(vocab_size=4096, n_positions=128, n_embd=64, n_layer=2, n_head=2))
data = [{"input_ids": row, "labels": row} for row in torch.randint(4096, (96, 128))]
with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder, max_steps=5, gradient_accumulation_steps=2, eval_strategy="steps", eval_steps=3, report_to=[]
    )
    Trainer(model, arguments, train_dataset=data, eval_dataset=data[:24]).train()
