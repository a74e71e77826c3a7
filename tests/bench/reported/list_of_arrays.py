"""A tensor is made from a list of arrays, a number at a time (pfnet/pfrl, issue 189)."""

import random

import numpy as np
import torch
from shared_parts import FIXED, STEPS, perceptron, update

memory = list(np.random.default_rng(0).random((2000, 1024), dtype=np.float32))
model = perceptron(1024, 512, 256, 6)
optimizer = torch.optim.Adam(model.parameters())
for _ in range(STEPS):
    observations = random.sample(memory, 128)
    states = torch.from_numpy(np.stack(observations)) if FIXED else torch.tensor(observations)  # guilty
    update(optimizer, model(states).square().mean())
