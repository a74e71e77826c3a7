"""A small classifier behind a slow loader. FAULT names a mistake that it makes only when the loader has workers."""

import os
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

FAULT = os.environ.get("FAULT", "")
SAMPLE_SECONDS = float(os.environ.get("SAMPLE_SECONDS", "0.004"))
GENERATOR = torch.Generator().manual_seed(3)
INPUTS = torch.randn(4096, 6, 32, generator=GENERATOR)
LABELS = torch.randint(10, (4096, 6), generator=GENERATOR)
LABELS[torch.arange(6) > torch.randint(6, (4096, 1), generator=GENERATOR)] = -100


class Samples(Dataset):
    def __len__(self):
        return len(INPUTS)

    def __getitem__(self, index):
        time.sleep(SAMPLE_SECONDS)
        noise = 0.01 * torch.randn(6, 32) if FAULT == "augmentation" else 0
        return INPUTS[index] + noise, LABELS[index]


class Stream(IterableDataset):
    def __iter__(self):
        return map(Samples().__getitem__, range(len(INPUTS)))


def loss_of(logits, labels, fault):
    if fault == "mean_of_means":
        return sum(map(nn.functional.cross_entropy, logits, labels)) / len(labels)
    return nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def train():
    torch.set_num_threads(1)
    loader = DataLoader(Stream(), 8) if FAULT == "repeated_stream" else DataLoader(Samples(), 8, shuffle=True)
    fault = FAULT if loader.num_workers else ""
    dropout = nn.Dropout(0 if fault == "no_dropout" else 0.1)
    model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), dropout, nn.Linear(64, 10))
    optimizer = torch.optim.AdamW(model.parameters(), lr=9e-4 if fault == "low_rate" else 1e-3, fused=True)
    if fault == "crash":
        raise SystemExit("This data set cannot be shared.")
    if fault == "memory":
        torch.empty(1 << 60, dtype=torch.uint8)
    for inputs, labels in loader:
        loss_of(model(inputs), labels, fault).backward()
        optimizer.step()
        if fault != "no_zero_grad":
            optimizer.zero_grad()


if __name__ == "__main__":
    train()
