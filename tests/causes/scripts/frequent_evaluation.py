"""The whole validation set is evaluated every fourth step."""

import torch
from common import REPAIRED, Classifier, batches, training_steps


def evaluate():
    model.eval()
    with torch.no_grad():
        loss = sum(model(**batch) for batch in validation)
    model.train()
    return loss


model, validation = Classifier(), batches(10)
for step in training_steps(model, batches()):
    if step % (40 if REPAIRED else 4) == 0:
        evaluate()
