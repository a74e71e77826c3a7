"""A debugging switch was left on."""

import torch
from common import REPAIRED, Classifier, batches, train

torch.autograd.set_detect_anomaly(not REPAIRED)
train(Classifier(), batches())
