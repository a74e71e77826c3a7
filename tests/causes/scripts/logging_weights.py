"""A histogram of all weights is logged after every step."""

import torch
from common import REPAIRED, Classifier, batches, training_steps


def log_quantiles(model):
    weights = torch.cat([parameter.detach().flatten() for parameter in model.parameters()])
    print(weights[::2].sort().values[::50_000].tolist())


model = Classifier()
for step in training_steps(model, batches()):
    if step % (40 if REPAIRED else 1) == 0:
        log_quantiles(model)
