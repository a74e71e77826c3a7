"""A small text classifier and its loop. Each script adds one fault, unless it is run with --repaired."""

import os
import sys

import torch
from torch import nn

REPAIRED = "--repaired" in sys.argv
WIDTH = int(os.environ.get("MODEL_WIDTH", "128"))
STEPS = 44
BATCH_SIZE = 16
LENGTH = 32
VOCABULARY = 1000

torch.manual_seed(0)
torch.set_num_threads(1)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.projections = nn.Linear(width, 3 * width)
        self.feed_forward = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, states, mask):
        query, key, value = self.projections(states).chunk(3, dim=-1)
        states = states + nn.functional.scaled_dot_product_attention(query, key, value, mask[:, None].bool())
        return self.norm(states + self.feed_forward(states))


class Classifier(nn.Module):
    def __init__(self, width=WIDTH, layers=3, vocabulary=VOCABULARY):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.head = nn.Linear(width, 2)

    def run_block(self, block, states, mask):
        return block(states, mask)

    def forward(self, input_ids, attention_mask, labels):
        states = self.embedding(input_ids)
        for block in self.blocks:
            states = self.run_block(block, states, attention_mask)
        return nn.functional.cross_entropy(self.head(states[:, 0]), labels)


def sentence(length=LENGTH, padded_length=None):
    mask = (torch.arange(padded_length or length) < length).long()
    return {"input_ids": torch.randint(1, VOCABULARY, mask.shape) * mask, "attention_mask": mask, "labels": length % 2}


def batches(count=STEPS, size=BATCH_SIZE, length=LENGTH):
    return torch.utils.data.DataLoader([sentence(length) for _ in range(count * size)], size)


def training_steps(model, loader):
    """Yields each step's number once the step is taken."""
    optimizer = torch.optim.AdamW(model.parameters())
    for number, batch in enumerate(loader, 1):
        model(**batch).backward()
        optimizer.step()
        optimizer.zero_grad()
        yield number


def train(model, loader):
    for _ in training_steps(model, loader):
        pass
