"""What a script knows of its own training, kept without any help from Stepscope."""

import json
import os
import time
from pathlib import Path

import torch

# Enough for warm-up, timed steps, the kernel window and a step after it.
STEPS = 20
# Tiny models alone make steps too short to time.
PAUSE_S = 0.04

RANK = int(os.environ.get("RANK", "0"))
WORLD_SIZE = int(os.environ.get("WORLD_SIZE", "1"))
ON_GPU = bool(os.environ["CUDA_VISIBLE_DEVICES"])
DEVICE = torch.device("cuda", RANK) if ON_GPU else torch.device("cpu")


class Truth:
    def __init__(self, model, /, **settings):
        """Give it the model before anything shards it."""
        self._settings = {
            "device": str(DEVICE),
            "world_size": WORLD_SIZE,
            "precision": "fp32",
            "grad_accum": 1,
            "parameters": sum(p.numel() for p in model.parameters()),
            "trainable_parameters": sum(p.numel() for p in model.parameters() if p.requires_grad),
            **settings,
        }
        self.requested = {}
        self.facts = {"framework": "loop"}
        self._steps = []
        self._open = {}

    def _add(self, **amounts):
        for name, amount in amounts.items():
            self._open[name] = self._open.get(name, 0) + amount

    def samples(self, count):
        self._add(samples=count, micro_batches=1)

    def tokens(self, mask):
        self.samples(len(mask))
        self._add(tokens=sum(map(sum, mask.tolist())), padded_tokens=mask.numel())

    def loss(self, share):
        """A micro-batch's share of the step's loss."""
        self._add(loss=share.item())

    def did(self, phase):
        """Work between two steps, which belongs to the later one."""
        self._open[phase] = True

    def step_ended(self):
        self._steps.append({**self._open, "end": time.monotonic_ns()})
        self._open = {}
        time.sleep(PAUSE_S)

    def save(self, model):
        """The truth goes beside the working folder, since its times differ from run to run."""
        truth = {"settings": self._settings, "requested": self.requested, "facts": self.facts, "steps": self._steps}
        Path(f"../truth-{RANK}.json").write_text(json.dumps(truth))
        shards = (getattr(p, "ds_tensor", p) for p in model.parameters())
        weights = [getattr(shard, "_local_tensor", shard).detach().cpu().clone() for shard in shards]
        torch.save([weights, torch.get_rng_state()], f"weights-{RANK}.pt")
        if RANK == 0:
            print(len(self._steps), "steps")
