"""Short sentences are padded to the model's limit, not to the longest in their batch."""

import torch
from common import BATCH_SIZE, LENGTH, REPAIRED, STEPS, Classifier, sentence, train

LIMIT = 128


def pad(lengths):
    padded_length = max(lengths) if REPAIRED else LIMIT
    return torch.utils.data.default_collate([sentence(length, padded_length) for length in lengths])


lengths = torch.randint(LENGTH * 3 // 4, LENGTH + 1, (STEPS * BATCH_SIZE,)).tolist()
train(Classifier(), torch.utils.data.DataLoader(lengths, BATCH_SIZE, collate_fn=pad))
