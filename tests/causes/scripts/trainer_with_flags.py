"""Trainer behind a parser that knows neither --fp16 nor a batch size spelled with hyphens.

It also moves the model as --device says, where it can; Trainer then puts it where it chooses.
"""

import argparse

import torch
from common import VOCABULARY, sentence
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

parser = argparse.ArgumentParser()
parser.add_argument("--train_batch_size", type=int, default=32)
parser.add_argument("--device")
options, _ = parser.parse_known_args()

sizes = {"hidden_size": 96, "intermediate_size": 384, "num_hidden_layers": 2, "num_attention_heads": 2}
model = BertForSequenceClassification(BertConfig(vocab_size=VOCABULARY, **sizes))
if options.device:
    model.to(options.device if torch.cuda.is_available() else "cpu")
arguments = TrainingArguments(
    "out", per_device_train_batch_size=options.train_batch_size, max_steps=30, report_to=[], save_strategy="no"
)
Trainer(model, arguments, train_dataset=[sentence() for _ in range(1024)]).train()
