"""Activations are recomputed although memory is plentiful."""

from common import REPAIRED, Classifier, batches, train
from torch.utils.checkpoint import checkpoint


class Recomputing(Classifier):
    def run_block(self, block, states, mask):
        return block(states, mask) if REPAIRED else checkpoint(block, states, mask, use_reentrant=False)


train(Recomputing(), batches())
