"""Text is tokenized again for every batch."""

import torch
from common import BATCH_SIZE, LENGTH, REPAIRED, STEPS, VOCABULARY, Classifier, train


def tokenize(number):
    words = [f"word{number}-{position}" * 30 for position in range(LENGTH)]
    ids = torch.tensor([1 + sum(ord(letter) ** 2 for letter in word) % (VOCABULARY - 1) for word in words])
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": number % 2}


def tokenize_batch(numbers):
    return torch.utils.data.default_collate([tokenize(number) for number in numbers])


loader = torch.utils.data.DataLoader(range(STEPS * BATCH_SIZE), BATCH_SIZE, collate_fn=tokenize_batch)
train(Classifier(), list(loader) if REPAIRED else loader)
