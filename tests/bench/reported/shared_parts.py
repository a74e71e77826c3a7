"""What the re-enacted reports share. Each script marks its fault with `# guilty`, and `--fixed` mends it."""

import sys

import torch
from torch import nn

FIXED = "--fixed" in sys.argv
STEPS = 40
WIDTH = 128

torch.manual_seed(0)
torch.set_num_threads(1)


def encoder(layers=2):
    layer = nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0, batch_first=True)
    return nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)


def perceptron(*widths):
    layers = [layer for sizes in zip(widths, widths[1:]) for layer in (nn.Linear(*sizes), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def update(optimizer, loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
