"""Fine-tunes a language model with TRL, on made-up tokens: finetune.py MODEL [--lora] [--bits 4] [--batch N]

MODEL is a name on the Hugging Face Hub, or a folder. Under `whyoom run --gpu` its configuration is enough.
"""

import argparse
import tempfile

import torch
from datasets import Dataset
from peft import LoraConfig
from tokenizers import Tokenizer, models
from transformers import BitsAndBytesConfig, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

parser = argparse.ArgumentParser()
parser.add_argument("model")
parser.add_argument("--lora", action="store_true")
parser.add_argument("--bits", type=int, choices=(4, 8))
parser.add_argument("--batch", type=int, default=4)
parser.add_argument("--length", type=int, default=2048)
args = parser.parse_args()

loading = {"dtype": torch.bfloat16}
if args.bits:
    loading["quantization_config"] = BitsAndBytesConfig(
        load_in_4bit=args.bits == 4, load_in_8bit=args.bits == 8, bnb_4bit_compute_dtype=torch.bfloat16
    )
settings = SFTConfig(
    tempfile.mkdtemp(),
    per_device_train_batch_size=args.batch,
    max_length=args.length,
    max_steps=2,
    model_init_kwargs=loading,
    save_strategy="no",
    report_to=[],
)
# Memory depends on how many tokens there are, and not on which.
words = Tokenizer(models.WordLevel({"<pad>": 0, "<end>": 1, "word": 2}, "word"))
SFTTrainer(
    args.model,
    args=settings,
    train_dataset=Dataset.from_dict({"input_ids": [[2] * args.length] * (2 * args.batch)}),
    processing_class=PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="<end>"),
    peft_config=LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM") if args.lora else None,
).train()
