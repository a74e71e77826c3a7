"""One DistilBERT, fine-tuned with Trainer on short batches, or with --loop on batches padded to the limit."""

import sys

import torch
from common import VOCABULARY, sentence
from transformers import DistilBertConfig, DistilBertForSequenceClassification, Trainer, TrainingArguments

config = DistilBertConfig(vocab_size=VOCABULARY, dim=128, hidden_dim=512, n_layers=2, n_heads=2)
model = DistilBertForSequenceClassification(config)
lengths = torch.randint(24, 33, (24 * 8,)).tolist()

if "--loop" in sys.argv:
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in torch.utils.data.DataLoader([sentence(length, 256) for length in lengths], batch_size=8):
        model(**batch).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
else:
    arguments = TrainingArguments("out", num_train_epochs=1, report_to=[], save_strategy="no", use_cpu=True)
    Trainer(model, arguments, train_dataset=[sentence(length, 32) for length in lengths]).train()
