"""Accelerate, whose optimizer is told to step after every micro-batch."""

import argparse

import accelerate
import tiny
import torch
from truth import ON_GPU, STEPS, WORLD_SIZE, Truth

parser = argparse.ArgumentParser()
parser.add_argument("precision")
precision = parser.parse_args().precision

accelerator = accelerate.Accelerator(cpu=not ON_GPU, gradient_accumulation_steps=3, mixed_precision=precision)
model = tiny.network()
truth = Truth(model, batch_size=tiny.BATCH_SIZE, grad_accum=3, precision=precision)
truth.requested, truth.facts = {"precision": precision, "grad_accum": 3}, {"framework": "accelerate"}
optimizer = torch.optim.AdamW(model.parameters())
model, optimizer, loader = accelerator.prepare(model, optimizer, tiny.vectors(3 * STEPS * WORLD_SIZE))
for index, (inputs, targets) in enumerate(loader):
    with accelerator.accumulate(model):
        truth.samples(len(inputs))
        loss = torch.nn.functional.cross_entropy(model(inputs), targets)
        truth.loss(loss / 3)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        if accelerator.sync_gradients:
            truth.step_ended()
    if index == 3 * 5 - 1:
        accelerator.save_state("state")
        truth.did("checkpoint")
truth.save(model)
