"""Every step registers gradient hooks, and none is ever removed."""

from common import REPAIRED, Classifier, batches, training_steps

model, handles = Classifier(), []
for _ in training_steps(model, batches(160)):
    if REPAIRED:
        for handle in handles:
            handle.remove()
    handles = [parameter.register_hook(lambda gradient: gradient.clamp(-1, 1)) for parameter in model.parameters()]
